"""Large messages between nodes. The cases are in tests/programs/short_cuts/."""

import re
from collections.abc import Sequence
from typing import Any

import pytest
from harness import Job, Result, Word
from staging_jobs import paths_by_call, run_verified

pytestmark = pytest.mark.cuda

OFF_NODE = ["--off-node"]
CASES = [
    "a_persistent_receive_in_host_memory_comes_first",
    "a_send_ends_while_its_receiver_makes_a_communicator",
    "a_test_does_not_wait_for_the_sender",
    "a_persistent_receive_is_cancelled_and_outlasts_its_communicator",
    "exchanges_are_pipelined_both_ways",
    "messages_as_long_as_each_head_follow_one",
]


def pipelined_count(result: Result) -> int:
    found = re.search(r"messages pipelined between nodes: (\d+)", result.stderr)
    return int(found[1]) if found else 0


def run(job: Job, *arguments: Word, flags: Sequence[str] = (), **options: Any) -> Result:
    return run_verified(job, "short_cuts", *arguments, flags=[*OFF_NODE, *flags], **options)


def test_random_traffic(job):
    result = run(job, "random_traffic", "--chunked=1", "--rounds=14")
    paths = paths_by_call(result)
    assert all("pipelined" in paths[f"MPI_{call}"] for call in ("Isend", "Start", "Wait"))


@pytest.mark.threads
def test_random_traffic_in_threads(job):
    result = run(job, "random_traffic", "--chunked=1", "--threads=3", "--rounds=4", "--seed=2")
    assert pipelined_count(result) > 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(3, 7))
def test_random_traffic_among_four(job, seed):
    arguments = ["random_traffic", "--chunked=1", "--rounds=40", f"--seed={seed}"]
    assert pipelined_count(run(job, *arguments, ranks=4)) > 40


@pytest.mark.smoke
@pytest.mark.parametrize("matched", [0, 1])
def test_progress_exchanges_and_lookalikes(job, matched):
    paths = paths_by_call(run(job, *CASES, f"--matched={matched}"))
    calls = ["Send", "Sendrecv", "Sendrecv_replace", *([] if matched else ["Mrecv"])]
    assert [call for call in calls if "pipelined" not in paths[f"MPI_{call}"]] == []


def test_wildcards_among_local_and_remote_senders(job):
    flags = ["--short-cuts", "on", "--split-node", "2"]
    result = run_verified(job, "short_cuts", "all_send_to_one", ranks=4, flags=flags)
    assert {"pipelined", "shared"} <= paths_by_call(result)["MPI_Isend"]


@pytest.mark.parametrize(("huge", "shorter"), [(1, 0), (4, 70)])
def test_a_huge_credit_does_not_crowd_out_another(any_job, huge, shorter):
    words = ["a_huge_credit_does_not_crowd_out_another", f"--huge={huge}", f"--shorter={shorter}"]
    result = run(any_job, *words, ranks=3, flags=["--pinned-limit", "32M"])
    assert "pipelined" in paths_by_call(result)["MPI_Ssend"]


@pytest.mark.smoke
@pytest.mark.parametrize("threads", [1, pytest.param(2, marks=pytest.mark.threads)])
def test_a_truncation_goes_to_the_handler_of_its_communicator(job, threads):
    if not job.is_mpich:
        pytest.skip("Open MPI's tests tell of no truncation in a persistent receive")
    case = "a_test_returns_a_truncation_while_errors_on_the_world_are_fatal"
    assert (
        job.run("short_cuts", case, f"--threads={threads}", flags=OFF_NODE).stdout == f"ok {case}\n"
    )


def test_truncation(job):
    flags = [*OFF_NODE, "--record", "off"]
    result = job.run("short_cuts", "a_pipelined_message_is_truncated", flags=flags)
    assert result.stdout == "ok a_pipelined_message_is_truncated\n"
    assert pipelined_count(result) > 20


@pytest.mark.parametrize("flags", [["--short-cuts", "off"], ["--pinned-limit", "2M"]])
def test_settings_that_leave_messages_whole(any_job, flags):
    assert pipelined_count(run(any_job, "exchanges_are_pipelined_both_ways", flags=flags)) == 0


@pytest.mark.parametrize("flags", [OFF_NODE, ["--short-cuts", "on"]])
def test_a_closing_line_names_the_receive_that_kept_messages_whole(any_job, flags):
    line = "a receive from before the rank's first GPU message stayed open"
    case = "a_receive_from_before_the_first_gpu_message_stays_open"
    assert line in run_verified(any_job, "short_cuts", case, flags=flags).stderr
    other = "exchanges_are_pipelined_both_ways"
    assert line not in run_verified(any_job, "short_cuts", other, flags=flags).stderr
