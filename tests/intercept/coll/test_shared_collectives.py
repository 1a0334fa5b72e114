"""Large collectives among the ranks of one node, against a model."""

import pytest
from staging_jobs import run_verified
from traces import events

pytestmark = pytest.mark.cuda

ON = ["--short-cuts", "on"]


def calls_by_short_cut(result):
    leaves = events(result.trace, "LEAVE")
    return {leave["Region"] for leave in leaves if leave.attributes.get("path") == "shared"}


def test_each_pattern_takes_the_short_cut(job):
    result = run_verified(job, "shared_collectives", ranks=3, flags=ON)
    assert calls_by_short_cut(result) == {"MPI_Allreduce", "MPI_Allgather", "MPI_Alltoall"}


def test_one_rank_without_room_turns_all_to_the_mpi(any_job):
    arguments = ["draws", "--draws=12", "--seed=2"]
    variables = {1: {"MPIFERRY_PINNED_LIMIT": "0"}}
    result = run_verified(any_job, "shared_collectives", *arguments, flags=ON, rank_env=variables)
    assert not calls_by_short_cut(result)


def test_a_sum_has_the_same_bits_whichever_way_it_goes(job):
    flags = [*ON, "--pinned-limit", "4M", "--device-limit", "0"]
    case = "a_sum_has_the_same_bits_every_time"
    result = run_verified(job, "shared_collectives", case, ranks=4, flags=flags)
    sums = [leave for leave in events(result.trace, "LEAVE") if leave["Region"] == "MPI_Allreduce"]
    assert {"shared", "pinned"} <= {leave.attributes.get("path") for leave in sums}
