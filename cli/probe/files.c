/* Each rank writes a block of one file, and reads the previous rank's. */
#include "cli/probe/trial.h"

enum form {
    AT_OFFSET = 1,
    TOGETHER = 2,
    FORM_COUNT = 4
};

#define BLOCK trial->count, trial->type, MPI_STATUS_IGNORE

/* Opening it anew makes what other nodes wrote visible. */
static MPI_File open_at(const struct trial *trial, MPI_Offset offset, int form)
{
    MPI_File file;
    errors_check(MPI_File_open(trial->comm, trial->file, MPI_MODE_CREATE | MPI_MODE_RDWR,
                               MPI_INFO_NULL, &file));
    errors_check(MPI_File_seek(file, form & AT_OFFSET ? 0 : offset, MPI_SEEK_SET));
    return file;
}

static void write_block(const struct trial *trial, int form)
{
    MPI_Offset offset = (MPI_Offset)trial->rank * trial->bytes;
    MPI_File file = open_at(trial, offset, form);
    if (form & AT_OFFSET) {
        errors_check((form & TOGETHER ? MPI_File_write_at_all : MPI_File_write_at)(
            file, offset, trial->buffers[SOURCE], BLOCK));
    } else {
        errors_check((form & TOGETHER ? MPI_File_write_all
                                      : MPI_File_write)(file, trial->buffers[SOURCE], BLOCK));
    }
    errors_check(MPI_File_close(&file));
}

static void read_block(const struct trial *trial, int form)
{
    MPI_Offset offset = (MPI_Offset)trial->previous * trial->bytes;
    MPI_File file = open_at(trial, offset, form);
    if (form & AT_OFFSET) {
        errors_check((form & TOGETHER ? MPI_File_read_at_all : MPI_File_read_at)(
            file, offset, trial->buffers[TARGET], BLOCK));
    } else {
        errors_check((form & TOGETHER ? MPI_File_read_all
                                      : MPI_File_read)(file, trial->buffers[TARGET], BLOCK));
    }
    errors_check(MPI_File_close(&file));
}

void try_files(struct trial *trial)
{
    static const char *const names[FORM_COUNT] = {"MPI_File_write and MPI_File_read",
                                                  "MPI_File_write_at and MPI_File_read_at",
                                                  "MPI_File_write_all and MPI_File_read_all",
                                                  "MPI_File_write_at_all and MPI_File_read_at_all"};
    for (enum shape shape = SHAPE_ROW; shape <= SHAPE_VECTOR; shape++) {
        trial_shape(trial, NUMBER_ANY_INT, shape);
        for (int form = 0; form < FORM_COUNT; form++) {
            trial_begin(trial, names[form], 1);
            write_block(trial, form);
            MPI_Barrier(trial->comm);
            read_block(trial, form);
            trial_expect(trial, TARGET, 0, FROM(trial->previous, SOURCE, 0), MPI_REPLACE);
            trial_end(trial);
        }
    }
}
