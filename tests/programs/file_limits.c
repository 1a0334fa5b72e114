/* Files at the MPI's limits, reads that pass the end of a file, and errors on one rank. For two
 * ranks, with `--pinned-limit 2M`, which makes pieces of 256 KiB. */
#include "tests/programs/support/buffer.h"
#include "tests/programs/support/cases.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    PIECE = 256 << 10,
    FAR_TOO_MANY = 8 << 20, /* bytes, which reach past the end of any small allocation */
    SCRATCH = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE
};

/* ROMIO then writes only what the file has. */
static MPI_File open_unbuffered(MPI_Comm comm, const char *stem, int number)
{
    char name[64];
    snprintf(name, sizeof name, "%s.%d", stem, number);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_read", "disable");
    MPI_Info_set(info, "romio_ds_read", "disable");
    MPI_Info_set(info, "cb_buffer_size", "65536");
    MPI_File file;
    CHECK_CLASS(MPI_File_open(comm, name, SCRATCH, info, &file), MPI_SUCCESS);
    MPI_Info_free(&info);
    return file;
}

/* Rank 0 has several pieces, and the other rank one. */
static void round_trip(MPI_File file, uint64_t seed)
{
    int size = world_rank == 0 ? 3 * PIECE : 100;
    MPI_Offset offset = (MPI_Offset)world_rank * 3 * PIECE;
    struct buffer out = buffer_new(DEVICE, size, seed), in = buffer_new(DEVICE, size, 0);
    CHECK_CLASS(MPI_File_write_at_all(file, offset, out.data, size, MPI_BYTE, MPI_STATUS_IGNORE),
                MPI_SUCCESS);
    CHECK_CLASS(MPI_File_read_at_all(file, offset, in.data, size, MPI_BYTE, MPI_STATUS_IGNORE),
                MPI_SUCCESS);
    buffer_expect(in, 0, size, seed);
    CHECK_AND_FREE(in);
    buffer_free(out);
}

/* MPICH has 2,048 communicators, and each file takes one. */
CASE_ON_REQUEST(many_files_at_once)
{
    static MPI_File files[1100];
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int i = 0; i < COUNT_OF(files); i++) {
        files[i] = open_unbuffered(MPI_COMM_WORLD, "many", i);
    }
    round_trip(files[0], 1);
    round_trip(files[COUNT_OF(files) - 1], 2);
    for (int i = 0; i < COUNT_OF(files); i++) {
        MPI_File_close(&files[i]);
    }
}

struct worker {
    pthread_t thread;
    MPI_Comm comm;
    int number;
};

static void *use_files(void *argument)
{
    const struct worker *worker = argument;
    for (int round = 0; round < 4; round++) {
        MPI_File file = open_unbuffered(worker->comm, "threads", 10 * worker->number + round);
        round_trip(file, 1 + worker->number);
        MPI_File_close(&file);
    }
    return NULL;
}

/* Needs --threads=yes. The ranks start their threads in different orders. */
CASE_ON_REQUEST(threads_open_and_use_files_at_once)
{
    struct worker workers[3];
    for (int i = 0; i < COUNT_OF(workers); i++) {
        workers[i].number = i;
        MPI_Comm_split(MPI_COMM_WORLD, 0, i % 2 ? -world_rank : 0, &workers[i].comm);
    }
    for (int i = 0; i < COUNT_OF(workers); i++) {
        struct worker *worker = &workers[(i + world_rank) % COUNT_OF(workers)];
        CHECK(pthread_create(&worker->thread, NULL, use_files, worker) == 0);
    }
    for (int i = 0; i < COUNT_OF(workers); i++) {
        pthread_join(workers[i].thread, NULL);
        MPI_Comm_free(&workers[i].comm);
    }
}

CASE(an_open_that_fails_keeps_the_ranks_in_step)
{
    MPI_File file = open_unbuffered(MPI_COMM_WORLD, "present", 0), absent;
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &absent),
                MPI_ERR_NO_SUCH_FILE);
    round_trip(file, 1);
    MPI_File_close(&file);
}

enum form {
    AT,
    ALL,
    AT_ALL,
    SHARED,
    ORDERED,
    /* In Open MPI those from here on never end at the end of a file. */
    SPLIT_ALL,
    SPLIT_AT_ALL,
    SPLIT_ORDERED,
    STARTED_AT,
    STARTED_ALL,
    STARTED_SHARED,
    FORM_COUNT
};

/* Once a read has begun, the program changes the buffer's last byte, which the file cannot fill. */
static void read_as(enum form form, MPI_File file, MPI_Offset offset, struct buffer in, int count)
{
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File_seek(file, form == ALL || form == SPLIT_ALL || form == STARTED_ALL ? offset : 0,
                  MPI_SEEK_SET);
    MPI_File_seek_shared(file, offset, MPI_SEEK_SET);
#define DATA in.data, count, MPI_INT
    int error = form == AT              ? MPI_File_read_at(file, offset, DATA, ignore)
                : form == ALL           ? MPI_File_read_all(file, DATA, ignore)
                : form == AT_ALL        ? MPI_File_read_at_all(file, offset, DATA, ignore)
                : form == SHARED        ? MPI_File_read_shared(file, DATA, ignore)
                : form == ORDERED       ? MPI_File_read_ordered(file, DATA, ignore)
                : form == SPLIT_ALL     ? MPI_File_read_all_begin(file, DATA)
                : form == SPLIT_AT_ALL  ? MPI_File_read_at_all_begin(file, offset, DATA)
                : form == SPLIT_ORDERED ? MPI_File_read_ordered_begin(file, DATA)
                : form == STARTED_AT    ? MPI_File_iread_at(file, offset, DATA, &request)
                : form == STARTED_ALL   ? MPI_File_iread_all(file, DATA, &request)
                                        : MPI_File_iread_shared(file, DATA, &request);
    CHECK_CLASS(error, MPI_SUCCESS);
    in.model[in.size - 1] = 'x';
    memory_copy(in.kind, in.data + in.size - 1, "x", 1);
    error = form == SPLIT_ALL       ? MPI_File_read_all_end(file, in.data, ignore)
            : form == SPLIT_AT_ALL  ? MPI_File_read_at_all_end(file, in.data, ignore)
            : form == SPLIT_ORDERED ? MPI_File_read_ordered_end(file, in.data, ignore)
                                    : MPI_Wait(&request, ignore);
    CHECK_CLASS(error, MPI_SUCCESS);
}

/* The file ends inside an element. With gaps, the view has 100 of each 120 bytes. */
static void read_past_the_end(int size, bool has_gaps)
{
    MPI_File file = open_unbuffered(MPI_COMM_SELF, "short", world_rank);
    struct buffer contents = buffer_new(HOST, size, 1);
    MPI_File_write_at(file, 0, contents.data, size, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Datatype run, tile;
    MPI_Type_contiguous(25, MPI_INT, &run);
    MPI_Type_create_resized(run, 0, has_gaps ? 120 : 100, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(file, 8, MPI_INT, tile, "native", MPI_INFO_NULL);
    for (enum form form = 0; form < (IS_MPICH ? FORM_COUNT : SPLIT_ALL); form++) {
        check_note("%d bytes, gaps %d, form %d", size, has_gaps, form);
        struct buffer in = buffer_new(DEVICE, size, 2);
        char *next = in.model;
        for (int i = 12; 8 + i < size; i++) {
            if (!has_gaps || i % 120 < 100) {
                *next++ = contents.model[8 + i];
            }
        }
        read_as(form, file, 3, in, FAR_TOO_MANY / sizeof(int));
        CHECK_AND_FREE(in);
    }
    MPI_Type_free(&run);
    MPI_Type_free(&tile);
    buffer_free(contents);
    MPI_File_close(&file);
}

CASE(a_count_overstates_the_buffer_of_a_read)
{
    read_past_the_end(1002, false);
    read_past_the_end(PIECE + 1002, false);
    read_past_the_end(1002, true);
}

/* Rank 1 fills the file when rank 0 has begun its read, but before the MPI can go on with it. */
CASE_ON_REQUEST(a_file_grows_after_a_read_has_begun)
{
    for (int is_split = 0; is_split < 2; is_split++) {
        MPI_File file;
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "romio_cb_read", "enable");
        MPI_File_open(MPI_COMM_WORLD, "growing", SCRATCH, info, &file);
        MPI_Info_free(&info);
        struct buffer in = buffer_new(DEVICE, 1000, 2);
        buffer_expect(in, 0, in.size, 1);
        if (world_rank == 1) {
            usleep(50000); /* only gives a fault its chance to show */
            MPI_File_write_at(file, 0, in.model, 1000, MPI_BYTE, MPI_STATUS_IGNORE);
        }
        if (is_split) {
            MPI_File_read_at_all_begin(file, 0, in.data, 1000, MPI_BYTE);
            MPI_File_read_at_all_end(file, in.data, MPI_STATUS_IGNORE);
        } else {
            MPI_Request request;
            MPI_File_iread_at_all(file, 0, in.data, 1000, MPI_BYTE, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        CHECK_AND_FREE(in);
        MPI_File_close(&file);
    }
}

CASE(a_second_split_collective_is_refused_as_on_the_host)
{
    MPI_File file = open_unbuffered(MPI_COMM_SELF, "split", world_rank);
    struct buffer out = buffer_new(DEVICE, 64, 1), in = buffer_new(DEVICE, 64, 2);
    MPI_File_write_at(file, 0, out.data, 64, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all_begin(file, 0, in.data, 64, MPI_BYTE);
    int expected = error_class(MPI_File_write_all_begin(file, out.model, 64, MPI_BYTE));
    CHECK(expected != MPI_SUCCESS);
    CHECK_CLASS(MPI_File_write_all_begin(file, out.data, 64, MPI_BYTE), expected);
    MPI_File_read_at_all_end(file, in.data, MPI_STATUS_IGNORE);
    buffer_expect(in, 0, 64, 1);
    CHECK_AND_FREE(in);
    buffer_free(out);
    MPI_File_close(&file);
}

/* ROMIO refuses rank 1's part of an element at once, and holds rank 0 in the call for ever. */
CASE_ON_REQUEST(a_rank_that_the_mpi_refuses_gets_its_error)
{
    MPI_File file = open_unbuffered(MPI_COMM_WORLD, "refused", 0);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    struct buffer out = buffer_new(DEVICE, (size_t)3 * PIECE, 1);
    int count = world_rank == 0 ? 3 * PIECE : 3;
    CHECK_CLASS(MPI_File_write_all(file, out.data, count, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_IO);
    puts("refused");
    fflush(stdout);
    MPI_Abort(MPI_COMM_WORLD, 3);
}

int main(int argc, char **argv)
{
    bool has_threads = strcmp(option("threads", "no"), "yes") == 0;
    return cases_main(argc, argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
}
