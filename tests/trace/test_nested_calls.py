"""What the recorder makes of calls inside callbacks and error handlers."""

import pytest
from rehearsal import calls, outline, summary_rows, total
from traces import verify

DEEPEST_CALL = 32


def verified(rehearsal, *scene, **settings):
    rehearsal.run(2, *scene, **settings)
    verify(rehearsal.build, rehearsal.trace)
    return outline(rehearsal.trace).removeprefix("Init() ").removesuffix(" Finalize()")


def test_inner_calls_are_regions_inside_the_outer_one(rehearsal):
    collective = "COLLECTIVE_BEGIN COLLECTIVE_END"
    assert verified(rehearsal, "nested") == (
        f"Test() Comm_free(Barrier(Send(SEND) Recv(RECV) {collective}) Test() {collective}) "
        "Barrier()"
    )
    polls = [e.attributes for e in calls(rehearsal.trace, "MPI_Test", "LEAVE") if e.location == 0]
    assert [run["failed_polls"] for run in polls] == ["2", "1000"]
    returned = calls(rehearsal.trace, "MPI_Comm_free", "LEAVE")[0].attributes
    assert returned == {"path": "pinned", "unfinished_gpu_work": "1"}


def test_an_outer_call_keeps_its_events_in_order(rehearsal):
    assert verified(rehearsal, "interleaved") == (
        "Send(SEND Irecv(IRECV_REQUEST) RECV Send(SEND) MEASUREMENT_ON_OFF IRECV "
        "MEASUREMENT_ON_OFF)"
    )


@pytest.mark.parametrize(
    ("groups", "shown"),
    [
        ("point-to-point", "Send(SEND) Recv(RECV)"),
        (
            "communicator,point-to-point",
            "Comm_free(Send(SEND) Recv(RECV) COLLECTIVE_BEGIN COLLECTIVE_END)",
        ),
    ],
)
def test_each_call_is_filtered_for_itself(rehearsal, groups, shown):
    assert verified(rehearsal, "nested", record_calls=groups) == shown


def test_a_summary_counts_no_time_twice(rehearsal):
    rehearsal.run(1, "nested", record="summary")
    rows = summary_rows(rehearsal.trace)
    counts = [total(rows, f"MPI_{name}") for name in ("Comm_free", "Barrier", "Send", "Test")]
    assert counts == [1, 2, 1, 1002]
    assert total(rows, "MPI_Barrier", "nanoseconds") > 19_000_000
    length = (rehearsal.trace / "summary.tsv").read_text().split("# nanoseconds ")[1].split()[0]
    assert sum(int(row["nanoseconds"]) for row in rows if row["call"] != "MPI_Init") < int(length)


def test_an_abandoned_call_ends_without_its_collective(rehearsal):
    assert verified(rehearsal, "abandoned") == "Bcast() Bcast(Test()) Win_free() Barrier()"


def test_calls_past_the_deepest_are_left_out(rehearsal):
    inmost = "Comm_free(" * DEEPEST_CALL + "COLLECTIVE_BEGIN COLLECTIVE_END)"
    rest = " COLLECTIVE_BEGIN COLLECTIVE_END)" * (DEEPEST_CALL - 1)
    assert verified(rehearsal, "deep", 100, 100) == inmost + rest


def test_the_end_of_the_recording_closes_every_call(rehearsal):
    assert verified(rehearsal, "deep", 2, 0) == "Comm_free(Comm_free(Finalize()))"


@pytest.mark.parametrize(
    ("is_inside", "last", "shown"), [(1, "Recv", "Barrier() Recv()"), (0, "Comm_free", "Barrier()")]
)
def test_a_job_that_hangs_in_a_callback_is_recovered(rehearsal, build, is_inside, last, shown):
    with rehearsal.waiting(1, "hangs_in_callback", is_inside):
        assert f"rank 0: inside MPI_{last}," in rehearsal.recover().stdout
    verify(build, rehearsal.trace)
    assert outline(rehearsal.trace) == f"Init() Comm_free({shown})"
    assert calls(rehearsal.trace, "MPI_Comm_free", "LEAVE")[0].attributes == {"unfinished": "1"}
