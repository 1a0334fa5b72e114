"""`mpiferry check` on traces that are sound in unusual ways, or broken in one way each."""

import random
import shutil
from collections.abc import Callable
from typing import Any

import pytest

pytest.importorskip("otf2", reason="needs OTF2's Python binding (python3-otf2)")

from made_trace import MadeTrace  # noqa: E402
from otf2.enums import CollectiveOp as Op  # noqa: E402
from otf2.enums import LockType, Paradigm, RmaSyncLevel  # noqa: E402

NO_ROOT = 2**32 - 1
Story = Callable[[MadeTrace], None]


@pytest.fixture
def check(build, tmp_path):
    def write_and_check(story: Story, *gaps: str) -> Any:
        shutil.rmtree(tmp_path / "trace", ignore_errors=True)
        trace = MadeTrace(tmp_path / "trace", *gaps)
        trace.call(0, "MPI_Init")
        story(trace)
        trace.close()
        return build.mpiferry("check", tmp_path / "trace")

    return write_and_check


def script(*records: tuple[Any, ...]) -> Story:
    """Records as MadeTrace.add takes them. Among their fields "world", "pair", "window" and any
    other text stand for two communicators, a window and a region; a dict holds attributes."""

    def tell(t: MadeTrace) -> None:
        known = {"world": t.world, "pair": t.comm("pair", 2, 0), "window": t.window()}
        for rank, record, *rest in records:
            attributes = rest.pop() if rest and isinstance(rest[-1], dict) else {}
            fields = [known.get(f) or t.region(f) if isinstance(f, str) else f for f in rest]
            t.add(rank, record, *fields, **attributes)

    return tell


def collective(rank: int, operation: Any, root: int = NO_ROOT) -> list[tuple[Any, ...]]:
    end = (rank, "mpi_collective_end", operation, "pair", root, 0, 0)
    return [(rank, "mpi_collective_begin"), end]


def fence(rank: int) -> list[tuple[Any, ...]]:
    end = (rank, "rma_collective_end", Op.BARRIER, RmaSyncLevel.MEMORY, "window", NO_ROOT, 0, 0)
    return [(rank, "rma_collective_begin"), end]


SEND = (0, "mpi_send", 1, "world", 7, 100)
RECEIVE = (1, "mpi_recv", 0, "world", 7, 100)
ISEND = (0, "mpi_isend", 1, "world", 7, 100, 5)
FREE = [(1, "enter", "MPI_Request_free"), (1, "leave", "MPI_Request_free")]
CREATE, DESTROY = (0, "rma_win_create", "window"), (0, "rma_win_destroy", "window")
LOCK = (0, "rma_request_lock", "window", 1, 0, LockType.EXCLUSIVE)
UNLOCK = (0, "rma_release_lock", "window", 1, 0)
PUT = (0, "rma_put", "window", 1, 8, 3)
COMPLETE = (0, "rma_op_complete_blocking", "window", 3)


def call(rank: int, name: str, *inside: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    return [(rank, "enter", name), *inside, (rank, "leave", name)]


def freed_receive(number: int, **wish: int) -> list[tuple[Any, ...]]:
    return [(1, "mpi_irecv_request", number, {"communicator": 0, **wish}), *FREE]


def with_a_callback(rank: int, ends: bool = True) -> list[tuple[Any, ...]]:
    begin, end = collective(rank, Op.BCAST, 0)
    inner = call(rank, "MPI_Barrier", *collective(rank, Op.BARRIER))
    return call(rank, "MPI_Bcast", begin, *inner, *call(rank, "MPI_Wait"), *[end] * ends)


def named_like_a_call(t):
    region = t.define.region("MPI_Request_free", paradigm=Paradigm.USER)
    t.add(1, "mpi_irecv_request", 6)
    t.add(1, "enter", region)
    t.add(1, "leave", region)


def across_an_intercommunicator(t):
    bridge = t.intercomm([1], [2, 0])
    t.add(1, "mpi_send", 1, bridge, 0, 4)
    t.add(0, "mpi_recv", 0, bridge, 0, 4)
    for rank, root in ((1, NO_ROOT - 1), (2, 0), (0, 0)):
        t.add(rank, "mpi_collective_begin")
        t.add(rank, "mpi_collective_end", Op.BCAST, bridge, root, 0, 0)


def ended_by_another_thread(t):
    t.add(0, "mpi_isend", 1, t.world, 0, 4, 9)
    t.add(t.thread(0), "mpi_isend_complete", 9)
    t.add(t.thread(1), "mpi_recv", 0, t.world, 0, 4)


def copied_on_a_stream(t):
    stream, window = t.stream_and_window()
    t.add(stream, "rma_get", window, 0, 64, 0)
    t.add(stream, "rma_op_complete_blocking", window, 0)


def early_by(ticks: int, clock_error: float) -> Story:
    def tell(t: MadeTrace) -> None:
        script(SEND, RECEIVE)(t)
        t.correct_clock(1, {0: -1 - ticks, 2000: -1 - ticks}, clock_error)

    return tell


def time_goes_back(t):
    t.call(1, "MPI_Barrier")
    t.correct_clock(1, {1000: 0, 1010: -100})


SOUND: dict[str, tuple[Story, str]] = {
    "message": (script(SEND, RECEIVE), "ok: 3 ranks, 4 events, 1 message,"),
    "ranks of a subgroup": (
        script((0, "mpi_send", 0, "pair", 0, 1), (2, "mpi_recv", 1, "pair", 0, 1)),
        "1 message,",
    ),
    "waits out of order": (
        script(
            *[(1, "mpi_irecv_request", request) for request in (1, 2)],
            *[(0, "mpi_send", 1, "world", 7, size) for size in (10, 20)],
            (1, "mpi_irecv", 0, "world", 7, 20, 2),
            (1, "mpi_irecv", 0, "world", 7, 10, 1),
        ),
        "2 messages",
    ),
    "cancelled": (
        script(
            ISEND,
            (1, "mpi_irecv_request", 5),
            *[(rank, "mpi_request_cancelled", 5) for rank in (0, 1)],
        ),
        "0 messages",
    ),
    "freed": (script((1, "mpi_irecv_request", 5, {"tag": 7}), *FREE, SEND), "1 request left open"),
    "freed, with wildcards that overlap": (
        script(
            *freed_receive(1, peer=0),
            *freed_receive(2, tag=7),
            *freed_receive(3, tag=9),
            *[(0, "mpi_send", 1, "world", tag, 4) for tag in (7, 8, 9)],
        ),
        "3 requests left open",
    ),
    "cancelled and freed": (
        script(ISEND, *call(0, "MPI_Cancel"), *call(0, "MPI_Request_free")),
        "1 request left open",
    ),
    "exchange without a status": (
        script(
            *call(1, "MPI_Isendrecv", (1, "mpi_irecv_request", 5, {"peer": -2, "tag": 7})),
            SEND,
            (1, "mpi_request_cancelled", 5),
        ),
        "0 messages",
    ),
    "callbacks inside a collective": (
        script(*with_a_callback(0), *with_a_callback(2)),
        "4 collective calls",
    ),
    "error handlers that never return": (
        script(*with_a_callback(0, ends=False), *with_a_callback(2, ends=False)),
        "2 collective calls",
    ),
    "callbacks in MPI_Finalize": (
        script(
            *call(0, "MPI_Finalize", *call(0, "MPI_Send", SEND)),
            *call(1, "MPI_Finalize", *call(1, "MPI_Recv", RECEIVE)),
        ),
        "1 message,",
    ),
    "window left to MPI_Finalize": (script(CREATE, *call(0, "MPI_Finalize")), "ok: "),
    "truncated, and overtaking another": (
        script(
            SEND,
            (0, "mpi_send", 1, "world", 7, 200),
            (1, "mpi_recv", 0, "world", 7, 40, {"inexact": 1}),
            RECEIVE,
        ),
        "1 receive truncated",
    ),
    "intercommunicator": (across_an_intercommunicator, "1 message, 3 collective calls"),
    "threads": (ended_by_another_thread, "1 message,"),
    "within the clock's error": (early_by(3, clock_error=3), "1 message,"),
    "non-blocking collectives in any order": (
        script(
            *[(rank, "non_blocking_collective_request", n) for rank in (0, 2) for n in (0, 1)],
            *[
                (rank, "non_blocking_collective_complete", Op.BCAST, "pair", n, 0, 0, n)
                for rank, n in ((0, 0), (0, 1), (2, 1), (2, 0))
            ],
        ),
        "4 collective calls",
    ),
    "window": (
        script(CREATE, LOCK, PUT, COMPLETE, UNLOCK, *fence(0), *fence(1), *fence(2), DESTROY),
        "3 collective calls, 1 one-sided operation,",
    ),
    "GPU copy": (copied_on_a_stream, "1 GPU copy"),
}

# No gap in the recording explains these.
ALWAYS_BROKEN: dict[str, Story] = {
    "never leaves region 'a'": script((0, "enter", "a")),
    "leaves region 'a', which it has not entered": script((0, "leave", "a")),
    "leaves region 'a' while region 'b' is still open": script(
        (0, "enter", "a"), (0, "enter", "b"), (0, "leave", "a")
    ),
    "time goes back": time_goes_back,
    "communicator 'pair' has no rank 2": script((0, "mpi_send", 2, "pair", 0, 0)),
    "without being a member": script((1, "mpi_send", 0, "pair", 0, 0)),
    "started as a receive and ends as a send": script(
        (0, "mpi_irecv_request", 1), (0, "mpi_isend_complete", 1)
    ),
    "a collective ends that did not begin": script(collective(0, Op.BARRIER)[1]),
    "collective ends that did not": script(
        *call(0, "MPI_Bcast", (0, "mpi_collective_begin"), *call(0, "a", collective(0, Op.SCAN)[1]))
    ),
    "window 'table' has no rank 3": script(CREATE, (0, "rma_get", "window", 3, 8, 3), COMPLETE),
}

# Records missing in mid-run explain these, but an early end does not.
BROKEN_WITHOUT_HOLES: dict[str, Story] = {
    "is received 0.003000000 s before it is sent": early_by(3, clock_error=0),
    "request 5 ends without being open": script((0, "mpi_isend_complete", 5)),
    "uses it while it does not exist": script(CREATE, DESTROY, PUT, COMPLETE),
    "creates it a second time": script(CREATE, CREATE, DESTROY),
    "destroys it with locks or operations open": script(CREATE, PUT, DESTROY, COMPLETE),
    "releases a lock that it does not hold": script(CREATE, UNLOCK, DESTROY),
    "asks for a lock that it holds": script(CREATE, LOCK, LOCK, UNLOCK, DESTROY),
    "completes an operation that is not open": script(CREATE, COMPLETE, DESTROY),
}

BROKEN_IF_WHOLE: dict[str, Story] = {
    "from rank 0 to rank 1 with tag 7 on communicator 'world' is sent but never": script(SEND),
    "is received but never sent": script(RECEIVE),
    "with tag 8": script(SEND, (1, "mpi_recv", 0, "world", 8, 100)),
    "is sent with 100 bytes and received with 40": script(SEND, (1, "mpi_recv", 0, "world", 7, 40)),
    "send request 5 never ends": script(ISEND, RECEIVE),
    "receive request 5 never ends": script(*FREE, (1, "mpi_irecv_request", 5)),
    "collective request 5 never ends": script((0, "non_blocking_collective_request", 5)),
    "is sent but never received": script((1, "mpi_irecv_request", 5, {"tag": 8}), *FREE, SEND),
    "receive request 6 never ends": named_like_a_call,
    "sent but never received": script(*freed_receive(1, peer=0), SEND, SEND),
    "tag 7 on communicator 'world' is sent": script(ISEND, *call(0, "MPI_Request_free")),
    "cancels a send that was received": script(ISEND, RECEIVE, (0, "mpi_request_cancelled", 5)),
    "on communicator 'pair', but rank 2 makes 0": script(*collective(0, Op.BARRIER)),
    "differ from those of": script(*collective(0, Op.BCAST, 0), *collective(2, Op.BCAST, 1)),
    "in operation, root or order": script(
        *collective(0, Op.BARRIER),
        *collective(0, Op.SCAN),
        *collective(2, Op.SCAN),
        *collective(2, Op.BARRIER),
    ),
    "on window 'table', but rank 2 makes 0": script(*fence(0), *fence(1)),
    "an operation never completes": script(CREATE, PUT),
    "a lock is never released": script(CREATE, LOCK),
    "it is never destroyed": script(CREATE),
}


def assert_refused(done, message):
    assert (done.returncode, message in done.stderr) == (1, True), done.stdout + done.stderr


@pytest.mark.parametrize("name", SOUND)
def test_sound_trace_passes(check, name):
    story, words = SOUND[name]
    done = check(story)
    assert (done.returncode, done.stderr) == (0, "")
    assert words in done.stdout


@pytest.mark.parametrize("message", ALWAYS_BROKEN)
def test_fault_that_no_gap_explains(check, message):
    assert_refused(check(ALWAYS_BROKEN[message]), message)
    assert_refused(check(ALWAYS_BROKEN[message], "PARTIAL", "PAUSED"), message)


@pytest.mark.parametrize("message", BROKEN_WITHOUT_HOLES)
def test_fault_that_only_holes_explain(check, message):
    story = BROKEN_WITHOUT_HOLES[message]
    assert_refused(check(story), message)
    assert_refused(check(story, "PARTIAL"), message)
    assert check(story, "FILTERED").returncode == 0


@pytest.mark.parametrize("message", BROKEN_IF_WHOLE)
def test_fault_that_an_early_end_explains(check, message):
    assert_refused(check(BROKEN_IF_WHOLE[message]), message)
    assert check(BROKEN_IF_WHOLE[message], "PARTIAL").returncode == 0


def test_separate_clocks_may_drift_only_in_a_partial_trace(check):
    story = early_by(3, clock_error=2)
    assert_refused(check(story), "before it is sent")
    assert_refused(check(story, "CAPPED"), "before it is sent")
    assert check(story, "PARTIAL").returncode == 0


def test_collective_that_never_ends(check):
    story = script((0, "enter", "a"), (0, "mpi_collective_begin"), (0, "leave", "a"))
    assert_refused(check(story), "a collective began and did not end")
    assert check(story, "PARTIAL").returncode == 0


@pytest.mark.parametrize("gap", ["PARTIAL", "CAPPED", "PAUSED", "FILTERED"])
def test_gap_is_named(check, gap):
    done = check(script(SEND), gap)
    assert done.returncode == 0
    assert f"The trace is {gap.lower()}, so records may lack their partners: 1 such" in done.stdout


def test_many_problems_are_counted_and_names_stay_on_one_line(check):
    done = check(script(*[(0, "leave", "a\n\x1b[2J%s")] * 50))
    assert done.stdout.startswith("50 problems")
    assert len(done.stderr.splitlines()) == 21
    assert "\x1b" not in done.stderr


def test_files_of_two_locations_in_each_others_place(build, check, tmp_path):
    assert check(script(*call(1, "a"), *call(1, "a"))).returncode == 0
    first, second = (tmp_path / f"trace/traces/{rank}.evt" for rank in (0, 1))
    events = first.read_bytes()
    second.rename(first)
    second.write_bytes(events)
    done = build.mpiferry("check", tmp_path / "trace")
    assert_refused(done, "location 0 declares 2 events but holds 4")


@pytest.fixture
def sound(check, tmp_path):
    assert check(script(*[SEND, RECEIVE] * 20)).returncode == 0
    return tmp_path / "trace"


def test_folder_or_anchor_names_the_trace(build, sound):
    odd = sound.rename(sound.with_name("a [b]*"))
    for path in (odd, f"{odd}/", odd / "traces.otf2"):
        assert "20 messages" in build.mpiferry("check", path).stdout


@pytest.mark.parametrize("name", ["traces.otf2", "traces.def", "traces/1.evt"])
def test_missing_empty_cut_or_foreign_file(build, sound, name):
    whole = (sound / name).read_bytes()
    for content in (b"", whole[:1], whole[: len(whole) // 2], b"#!/bin/sh\n" * 50, None):
        (sound / name).unlink()
        if content is not None:
            (sound / name).write_bytes(content)
        done = build.mpiferry("check", sound)
        assert_refused(done, name)
        assert len(done.stderr.splitlines()) == 1


def test_long_file_that_is_cut_where_it_looks_whole(build, check, tmp_path):
    def fill_three_chunks(t):
        region = t.region("a")
        for record in ["enter", "leave"] * 27000:
            t.add(1, record, region)

    assert check(fill_three_chunks).returncode == 0
    events = tmp_path / "trace/traces/1.evt"
    whole = events.read_bytes()
    events.write_bytes(whole[: len(whole) * 9 // 10] + whole[-2:])
    assert build.mpiferry("check", tmp_path / "trace").returncode == 1


def test_damaged_events_never_crash_the_check(build, sound):
    events = sound / "traces/1.evt"
    whole = events.read_bytes()
    draw = random.Random(1)
    statuses = set()
    for _ in range(30):
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole))] ^= 1 << draw.randrange(8)
        events.write_bytes(damaged)
        statuses.add(build.mpiferry("check", sound).returncode)
    assert 1 in statuses
    assert statuses <= {0, 1}


def test_folder_without_a_trace(build, tmp_path):
    assert_refused(build.mpiferry("check", tmp_path / "absent"), "No such file")
    unnamed = build.mpiferry("check", "")
    assert (unnamed.returncode, "no trace was given" in unnamed.stderr) == (2, True)
    assert_refused(build.mpiferry("check", tmp_path), "holds no traces.otf2")
    (tmp_path / "summary.tsv").touch()
    assert_refused(build.mpiferry("check", tmp_path), "holds a summary")
    (tmp_path / "traces.journal").mkdir()
    assert_refused(build.mpiferry("check", tmp_path), "mpiferry recover")
