/* Sizes and layouts that the random scripts do not reach. */
#include "tests/programs/windows/windows.h"

/* Its description alone is longer than a mailbox. */
static MPI_Datatype ragged_type(int pieces, int *lengths, int *places)
{
    struct random random = {1};
    for (int i = 0; i < pieces; i++) {
        lengths[i] = random_between(&random, 1, 3);
        places[i] = 5 * i + random_between(&random, 0, 1);
    }
    MPI_Datatype type;
    MPI_Type_indexed(pieces, lengths, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

CASE_ON_REQUEST(a_type_of_very_many_pieces)
{
    enum {
        PIECES = 40000
    };
    static int lengths[PIECES], places[PIECES];
    MPI_Datatype type = ragged_type(PIECES, lengths, places);
    int bytes;
    MPI_Type_size(type, &bytes);
    int count = bytes / 4;
    struct window window = window_usual((size_t)20 * PIECES);
    struct buffer out = buffer_new(DEVICE, bytes, 1), in = buffer_new(DEVICE, bytes, 2);
    MPI_Aint place = at(&window, next_rank, 0);
    MPI_Win_fence(0, window.handle);
    MPI_Put(out.data, count, MPI_INT, next_rank, place, 1, type, window.handle);
    MPI_Win_fence(0, window.handle);
    MPI_Get_accumulate(out.data, count, MPI_INT, in.data, count, MPI_INT, next_rank, place, 1, type,
                       MPI_SUM, window.handle);
    MPI_Type_free(&type);
    MPI_Win_fence(0, window.handle);
    const unsigned *sent = (unsigned *)out.model;
    for (int i = 0; i < PIECES; i++) {
        for (int j = 0; j < lengths[i]; j++) {
            ((unsigned *)window.memory.model)[places[i] + j] = 2 * *sent++;
        }
    }
    buffer_expect(in, 0, bytes, 1);
    CHECK_AND_FREE(in);
    CHECK_AND_FREE(out);
    CHECK_AND_CLOSE(window);
}

CASE(megabytes_from_and_to_each_side)
{
    const int size = 4500001;
    struct window window = window_usual(size);
    struct buffer sides[] = {buffer_new(DEVICE, size, 0), buffer_new(HOST, size, 1)};
    MPI_Aint place = at(&window, next_rank, 0);
    MPI_Win_lock(MPI_LOCK_SHARED, next_rank, 0, window.handle);
    for (int from = 0; from < 2; from++) {
        buffer_fill(sides[from], 7 + from);
        MPI_Put(sides[from].data, size, MPI_BYTE, next_rank, place, size, MPI_BYTE, window.handle);
        MPI_Win_flush(next_rank, window.handle);
        MPI_Get(sides[!from].data, size, MPI_BYTE, next_rank, place, size, MPI_BYTE, window.handle);
        MPI_Win_flush(next_rank, window.handle);
        buffer_expect(sides[!from], 0, size, 7 + from);
        CHECK_BUFFER(sides[!from]);
    }
    MPI_Win_unlock(next_rank, window.handle);
    buffer_expect(window.memory, 0, size, 8);
    buffer_free(sides[0]);
    buffer_free(sides[1]);
    CHECK_AND_CLOSE(window);
}

CASE(hundreds_of_puts_in_one_epoch)
{
    const int count = 300;
    struct window window = window_usual(8 * (size_t)count);
    struct buffer out = buffer_new(DEVICE, 8 * (size_t)count, 1);
    MPI_Win_fence(0, window.handle);
    for (size_t i = 0; i < (size_t)count; i++) {
        MPI_Put(out.data + 8 * i, 8, MPI_BYTE, next_rank, at(&window, next_rank, 8 * i), 8,
                MPI_BYTE, window.handle);
    }
    MPI_Win_fence(0, window.handle);
    buffer_expect(window.memory, 0, out.size, 1);
    CHECK_AND_FREE(out);
    CHECK_AND_CLOSE(window);
}

CASE(the_origin_is_partly_on_the_gpu)
{
    struct window window = window_usual(48);
    struct buffer parts[] = {buffer_new(HOST, 16, 1), buffer_new(DEVICE, 16, 2),
                             buffer_new(HOST, 16, 3)};
    MPI_Aint addresses[3], place = at(&window, next_rank, 0);
    for (size_t i = 0; i < 3; i++) {
        MPI_Get_address(parts[i].data, &addresses[i]);
        buffer_expect(window.memory, 16 * i, 16, 1 + i);
    }
    MPI_Datatype all;
    MPI_Type_create_hindexed_block(3, 16, addresses, MPI_BYTE, &all);
    MPI_Type_commit(&all);
    MPI_Win_fence(0, window.handle);
    MPI_Put(MPI_BOTTOM, 1, all, next_rank, place, 48, MPI_BYTE, window.handle);
    MPI_Win_fence(0, window.handle);
    for (int i = 0; i < 3; i++) {
        buffer_fill(parts[i], 0);
    }
    MPI_Get(MPI_BOTTOM, 1, all, next_rank, place, 48, MPI_BYTE, window.handle);
    MPI_Win_fence(0, window.handle);
    MPI_Type_free(&all);
    for (int i = 0; i < 3; i++) {
        buffer_expect(parts[i], 0, 16, 1 + i);
        CHECK_AND_FREE(parts[i]);
    }
    CHECK_AND_CLOSE(window);
}

/* Two addresses always look like a grid, which the driver does not take as one copy. */
CASE(the_origin_lies_in_two_allocations)
{
    struct window window = window_usual(32);
    struct buffer parts[] = {buffer_new(DEVICE, 16, 1), buffer_new(DEVICE, 16, 2)};
    size_t lower = (uintptr_t)parts[1].data < (uintptr_t)parts[0].data;
    MPI_Aint addresses[2], place = at(&window, next_rank, 0);
    for (size_t i = 0; i < 2; i++) {
        MPI_Get_address(parts[i ^ lower].data, &addresses[i]);
        buffer_fill(parts[i ^ lower], 1 + i);
        buffer_expect(window.memory, 16 * i, 16, 1 + i);
    }
    MPI_Datatype both;
    MPI_Type_create_hindexed_block(2, 16, addresses, MPI_BYTE, &both);
    MPI_Type_commit(&both);
    MPI_Win_fence(0, window.handle);
    MPI_Put(MPI_BOTTOM, 1, both, next_rank, place, 32, MPI_BYTE, window.handle);
    MPI_Win_fence(0, window.handle);
    MPI_Type_free(&both);
    CHECK_AND_FREE(parts[0]);
    CHECK_AND_FREE(parts[1]);
    CHECK_AND_CLOSE(window);
}

/* The count reaches far past the allocation, and the program writes the bytes after the result
 * while the accesses are under way. */
CASE(a_count_overstates_the_result)
{
    const int count = 1 << 20;
    struct window window = window_usual(16);
    struct buffer in = buffer_new(DEVICE, 64, 1);
    MPI_Aint place = at(&window, next_rank, 0);
    MPI_Win_fence(0, window.handle);
    MPI_Get(in.data, count, MPI_INT64_T, next_rank, place, 2, MPI_INT64_T, window.handle);
    MPI_Get_accumulate(NULL, 0, MPI_INT64_T, in.data + 32, count, MPI_INT64_T, next_rank, place, 2,
                       MPI_INT64_T, MPI_NO_OP, window.handle);
    set_number(in, 2, 7);
    set_number(in, 6, 8);
    MPI_Win_fence(0, window.handle);
    buffer_expect(in, 0, 16, seed_of(next_rank));
    buffer_expect(in, 32, 16, seed_of(next_rank));
    CHECK_AND_FREE(in);
    CHECK_AND_CLOSE(window);
}

CASE(nothing_to_move_and_nobody_to_move_it_to)
{
    struct window window = window_usual(8);
    struct buffer local = buffer_new(DEVICE, 16, 1);
    MPI_Win win = window.handle;
    MPI_Aint place = at(&window, next_rank, 0);
    MPI_Request request;
    MPI_Win_lock_all(0, win);
    MPI_Put(local.data, 0, MPI_INT, next_rank, place, 0, MPI_INT, win);
    MPI_Get(NULL, 0, MPI_INT, next_rank, place, 0, MPI_INT, win);
    MPI_Put(local.data, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win);
    MPI_Fetch_and_op(local.data, local.data + 8, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, win);
    MPI_Rget(local.data, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(win);
    CHECK_AND_FREE(local);
    CHECK_AND_CLOSE(window);
}

/* Only the window's two ends are touched. */
CASE_ON_REQUEST(displacements_past_four_gibibytes)
{
    const MPI_Aint size = ((MPI_Aint)1 << 32) + 64;
    char *memory = memory_new(DEVICE, size);
    const int64_t sent = 40 + world_rank, zeros[2] = {0, 0};
    int64_t found[2];
    memory_copy(DEVICE, memory + size - 16, zeros, 16);
    MPI_Win win;
    MPI_Win_create(memory, size, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&sent, 1, MPI_INT64_T, next_rank, size / 8 - 2, 1, MPI_INT64_T, win);
    MPI_Accumulate(&sent, 1, MPI_INT64_T, next_rank, size / 8 - 1, 1, MPI_INT64_T, MPI_SUM, win);
    MPI_Win_fence(0, win);
    memory_copy(DEVICE, found, memory + size - 16, 16);
    CHECK_EQUAL(found[0], 40 + previous_rank);
    CHECK_EQUAL(found[1], 40 + previous_rank);
    MPI_Win_free(&win);
    memory_free(DEVICE, memory, size);
}

CASE_ON_REQUEST(the_origin_is_on_another_gpu)
{
    use_device(world_rank % device_count());
    struct window window = window_usual(1000);
    use_device((world_rank + 1) % device_count());
    struct buffer out = buffer_new(DEVICE, 1000, 1);
    MPI_Win_fence(0, window.handle);
    MPI_Put(out.data, 1000, MPI_BYTE, next_rank, at(&window, next_rank, 0), 1000, MPI_BYTE,
            window.handle);
    MPI_Win_fence(0, window.handle);
    CHECK_AND_FREE(out);
    use_device(world_rank % device_count());
    buffer_expect(window.memory, 0, 1000, 1);
    CHECK_AND_CLOSE(window);
    use_device(0);
}
