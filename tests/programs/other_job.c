/* Files and windows that are shared with a spawned job. --child=bare starts it without the layer,
 * and --child=unlike with one that stages nothing. */
#include "tests/programs/support/buffer.h"
#include "tests/programs/support/cases.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

static char **arguments;
static bool is_child;
static MPI_Comm inter, both;
static int rank, size;

static void meet(void)
{
    MPI_Comm_get_parent(&inter);
    is_child = inter != MPI_COMM_NULL;
    const char *child = option("child", "alike");
    char *words[16] = {strcmp(child, "bare") == 0     ? "--unset=LD_PRELOAD"
                       : strcmp(child, "unlike") == 0 ? "MPIFERRY_STAGE=never"
                                                      : "--"};
    for (int i = 0; arguments[i] != NULL; i++) {
        CHECK(i + 2 < COUNT_OF(words));
        words[i + 1] = arguments[i];
    }
    if (!is_child) {
        MPI_Comm_spawn("/usr/bin/env", words, 1, MPI_INFO_NULL, world_size - 1, MPI_COMM_WORLD,
                       &inter, MPI_ERRCODES_IGNORE);
    }
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, is_child, &merged);
    MPI_Comm_dup(merged, &both);
    MPI_Comm_free(&merged);
    MPI_Comm_rank(both, &rank);
    MPI_Comm_size(both, &size);
}

static void part(void)
{
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&inter);
}

static void share_a_file(enum kind kind)
{
    const int bytes = 600000;
    struct buffer out = buffer_new(kind, bytes, 1 + rank), in = buffer_new(kind, bytes, 0);
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_CLASS(MPI_File_open(both, "shared", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_Offset offset = (MPI_Offset)rank * bytes;
    MPI_File_write_at_all(file, offset, out.data, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, offset, in.data, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    buffer_expect(in, 0, bytes, 1 + rank);
    CHECK_AND_FREE(in);
    buffer_free(out);
}

/* Each rank puts into the next one's window, which has that memory. */
static void put_round(MPI_Win win, MPI_Aint own_place, enum kind origin, struct buffer memory)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    struct buffer out = buffer_new(origin, 8, 1 + rank);
    MPI_Aint place;
    MPI_Sendrecv(&own_place, 1, MPI_AINT, previous, 0, &place, 1, MPI_AINT, next, 0, both,
                 MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win);
    MPI_Put(out.data, 8, MPI_BYTE, next, place, 8, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    buffer_expect(memory, 0, 8, 1 + previous);
    CHECK_AND_FREE(memory);
    buffer_free(out);
}

static void share_windows(enum kind origin, enum kind target)
{
    MPI_Win win;
    struct buffer memory = buffer_new(target, 8, 0);
    MPI_Win_create(memory.data, 8, 1, MPI_INFO_NULL, both, &win);
    put_round(win, 0, origin, memory);

    memory = buffer_new(target, 8, 0);
    MPI_Win_create_dynamic(MPI_INFO_NULL, both, &win);
    MPI_Win_attach(win, memory.data, 8);
    put_round(win, (MPI_Aint)memory.data, origin, memory);

    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, both, &base, &win);
    MPI_Win_free(&win);
}

CASE_ON_REQUEST(all_memory_is_of_the_chosen_kind)
{
    meet();
    share_a_file(chosen_kind());
    share_windows(chosen_kind(), chosen_kind());
    part();
}

/* The child has host memory throughout. */
CASE_ON_REQUEST(only_gpu_memory_in_a_window_is_refused)
{
    meet();
    enum kind kind = is_child ? HOST : DEVICE;
    share_a_file(kind);
    share_windows(kind, HOST);

    int expected = is_child ? MPI_SUCCESS : MPI_ERR_UNSUPPORTED_OPERATION;
    struct buffer memory = buffer_new(kind, 8, 0);
    MPI_Win win;
    MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Win_create(memory.data, 8, 1, MPI_INFO_NULL, both, &win), expected);
    MPI_Win_fence(0, win);
    if (is_child) {
        MPI_Put(memory.data, 8, MPI_BYTE, 0, 0, 8, MPI_BYTE, win);
    }
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(MPI_INFO_NULL, both, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Win_attach(win, memory.data, 8), expected);
    MPI_Win_free(&win);
    CHECK_AND_FREE(memory);

    MPI_Info info;
    void *base;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpiferry_memory", is_child ? "host" : "device");
    CHECK_CLASS(MPI_Win_allocate(8, 1, info, both, &base, &win), expected);
    MPI_Info_free(&info);
    MPI_Win_free(&win);
    part();
}

int main(int argc, char **argv)
{
    arguments = argv;
    return cases_main(argc, argv, MPI_THREAD_SINGLE);
}
