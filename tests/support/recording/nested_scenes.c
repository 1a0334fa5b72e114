/* Scenes in which callbacks and error handlers make calls of their own. */
#include "tests/support/recording/rehearsal.h"

#include <stdio.h>
#include <unistd.h>

static void end_collective(OTF2_CollectiveOp operation)
{
    trace_collective_end(&(struct trace_collective){operation, world, .root = TRACE_NOBODY});
}

static void poll_in_vain(int count)
{
    for (int i = 0; i < count; i++) {
        enter(TEST);
        trace_leave_failed_poll();
    }
}

/* A collective whose callback has a collective, with a callback of its own. */
SCENE(nested)
{
    poll_in_vain(2);
    enter(COMM_FREE);
    trace_collective_begin(&(struct trace_collective){0});
    trace_unfinished_work(1);
    enter(BARRIER);
    trace_collective_begin(&(struct trace_collective){0});
    send_to(peers.rank, 1, 8);
    usleep(20000);
    receive_from(peers.rank, 1, 8);
    end_collective(OTF2_COLLECTIVE_OP_BARRIER);
    trace_leave(PATH_NONE);
    poll_in_vain(1000);
    end_collective(OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
    trace_leave(PATH_PINNED);
    barrier();
}

/* The outer call has events before, between and after its inner calls. */
SCENE(interleaved)
{
    struct trace_message first = message_for(peers.rank, 1, 8);
    struct trace_message second = message_for(peers.rank, 2, 16);
    enter_with(SEND, first, MEMORY_HOST);
    trace_send(&first);
    enter_with(IRECV, second, MEMORY_HOST);
    uint64_t request = trace_receive_started(&second);
    trace_leave(PATH_DIRECT);
    trace_receive(&first);
    send_to(peers.rank, 2, 16);
    trace_pause(true);
    enter(WAIT);
    trace_receive_ended(request, &second);
    trace_leave(PATH_NONE);
    trace_pause(false);
    trace_leave(PATH_DIRECT);
}

/* One handler leaves at once, and one after a call of its own. */
SCENE(abandoned)
{
    for (int calls = 0; calls < 2; calls++) {
        enter(BCAST);
        trace_collective_begin(&(struct trace_collective){0});
        poll_in_vain(calls);
        trace_abandon();
    }
    enter(WIN_FREE);
    trace_window_collective_begin();
    trace_abandon();
    barrier();
}

/* Arguments: how many calls are entered, and how many of them return before the recording ends. */
SCENE(deep)
{
    for (long i = 0; i < number_argument(0); i++) {
        enter(COMM_FREE);
        trace_collective_begin(&(struct trace_collective){0});
    }
    for (long i = 0; i < number_argument(1); i++) {
        end_collective(OTF2_COLLECTIVE_OP_DESTROY_HANDLE);
        trace_leave(PATH_NONE);
    }
}

/* Argument: whether it hangs in the inner call, or else after it. */
SCENE(hangs_in_callback)
{
    enter(COMM_FREE);
    trace_collective_begin(&(struct trace_collective){0});
    barrier();
    if (number_argument(0) != 0) {
        enter(RECV);
    }
    puts("waiting");
    pause();
}
