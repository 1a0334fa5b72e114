"""The traces of correct programs of unusual kinds pass `check`, and `report` pairs them up."""

import pytest
from traces import report_of, verify


def test_a_whole_trace(job):
    result = job.run("unusual", ranks=3)
    assert "ok freed_receives\n" in result.stdout
    assert "The trace is" not in verify(job.build, result.trace)
    report = report_of(job.build, result.trace)
    assert report["job"]["matched_messages"] >= 100
    # Only MPICH's MPI_Isendrecv with wildcards leaves a message whose receive is unknown.
    assert report["job"]["unmatched_ends"] <= 3


def test_no_message_of_a_whole_trace_is_forgotten(any_job):
    report = report_of(any_job.build, any_job.run("unusual", "many_in_flight").trace)
    assert (report["job"]["matched_messages"], report["notes"]) == (140000, [])


@pytest.mark.parametrize(
    ("cases", "flags", "gap"),
    [
        (["paused_on_one_rank", "freed_receives"], [], "paused"),
        ([], ["--record-calls", "point-to-point,one-sided"], "filtered"),
        ([], ["--trace-limit", "20K"], "capped"),
    ],
)
def test_a_trace_with_gaps(any_job, cases, flags, gap):
    trace = any_job.run("unusual", *cases, ranks=3, flags=flags).trace
    assert f"The trace is {gap}," in verify(any_job.build, trace)
