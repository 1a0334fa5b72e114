"""Long collectives whose ranks are on several nodes, which --split-node makes of this one."""

import re
from collections import Counter

import pytest
from staging_jobs import compare_with_plain_mpi, paths_by_call, paths_of, run_verified
from traces import events

pytestmark = pytest.mark.cuda

TWO_NODES = ["--short-cuts", "on", "--split-node", "2"]
UNDER_MPS = {"CUDA_SIM_MPS": "1"}
CALLS = [
    "Allreduce", "Reduce", "Bcast", "Allgather", "Gather", "Scatter", "Alltoall",
    "Reduce_scatter_block", "Reduce_scatter",
]  # fmt: skip
SAME_BITS = "a_sum_has_the_same_bits_everywhere"


def run(job, *arguments, ranks=4, flags=(), env=UNDER_MPS, **options):
    flags = [*TWO_NODES, *flags]
    return run_verified(
        job, "between_nodes", *arguments, ranks=ranks, flags=flags, env=env, **options
    )


def draw(job, *arguments, calls=CALLS, **options):
    """Those that are `direct` are the same calls on host memory."""
    paths = paths_by_call(run(job, "drawn_calls_are_as_the_mpis", *arguments, **options))
    for call in calls:
        assert paths[f"MPI_{call}"] == {"pipelined", "direct"}, call


def counts_of_paths(result):
    leaves = events(result.trace, "LEAVE")
    return Counter(event.attributes["path"] for event in leaves if "path" in event.attributes)


def test_drawn_calls_on_uneven_nodes(job):
    draw(job, ranks=5)


def test_drawn_calls_where_one_rank_has_no_room(any_job):
    variables = {1: {"MPIFERRY_PINNED_LIMIT": "0", "MPIFERRY_DEVICE_LIMIT": "0"}}
    draw(any_job, "--draws=9", "--seed=2", "--only-gpu=1", rank_env=variables)


@pytest.mark.parametrize(
    "nodes", [3, 5, *(pytest.param(each, marks=pytest.mark.exhaustive) for each in (4, 6, 7, 11))]
)
def test_drawn_calls_with_a_rank_on_each_node(any_job, nodes):
    words = [f"--nodes={nodes}", f"--seed={nodes}"]
    draw(any_job, *words, calls=CALLS[:7], ranks=nodes, flags=["--off-node"])


@pytest.mark.exhaustive
@pytest.mark.parametrize(("ranks", "nodes"), [(4, 2), (7, 3), (8, 2)])
@pytest.mark.parametrize("env", [{}, UNDER_MPS], ids=["as-it-is", "mps"])
def test_many_drawn_calls(job, ranks, nodes, env):
    words = ["--draws=63", f"--nodes={nodes}", f"--seed={ranks + len(env)}"]
    draw(job, *words, ranks=ranks, flags=["--split-node", nodes], env=env)


@pytest.mark.exhaustive
def test_drawn_calls_of_several_slabs(job):
    draw(job, "--bytes=17000000", "--only-gpu=1")


@pytest.mark.sim
@pytest.mark.exhaustive
@pytest.mark.parametrize("lack", ["", "CUDA_SIM_PEER_KERNELS", "CUDA_SIM_PEER_ACCESS"])
def test_drawn_calls_with_a_gpu_for_each_rank(any_job, lack):
    variables = UNDER_MPS | ({lack: "0"} if lack else {})
    warns = "cannot map" if lack == "CUDA_SIM_PEER_ACCESS" else ""
    draw(any_job, "--gpus=2", "--only-gpu=1", "--draws=24", env=variables, warns=warns)


def test_a_sum_has_the_same_bits_in_each_medium_and_leaves_a_node_once(job):
    result = run(job, SAME_BITS, "the_programs_own_traffic_goes_on", "--write=.", "--threads=1")
    assert paths_by_call(result)["MPI_Allreduce"] == {"pipelined"}
    # Five sums of 0.51 MiB from each of two nodes, and a broadcast. Staging would take 10.7.
    (downloaded,) = re.findall(r"staged ([\d.]+) MiB down", result.stderr)
    # A real GPU may lack MPS, and then the steps within a node pass through the host too.
    assert 5.5 <= float(downloaded) < (8 if job.build.driver == "sim" else 10.7)
    without_rings = ["--pinned-limit", "0", "--device-limit", "0"]
    result = run(job, SAME_BITS, "--compare=.", "--mixed=1", flags=without_rings)
    assert paths_by_call(result)["MPI_Allreduce"] == {"pipelined"}


@pytest.mark.parametrize(("ranks", "path"), [(4, "pipelined"), (2, "pinned")])
def test_short_sums_are_pipelined_if_a_node_has_several_ranks(any_job, ranks, path):
    paths = paths_by_call(run(any_job, "short_sums", ranks=ranks))
    assert paths["MPI_Allreduce"] == paths["MPI_Reduce"] == {path}


@pytest.mark.smoke
def test_staged_sums_repeat_from_the_first(job):
    assert paths_of(run(job, "staged_sums_repeat_from_the_first", ranks=5)) == {"pinned"}


def test_sums_in_host_memory_are_the_mpis_own(job):
    case = "sums_in_host_memory"
    result = compare_with_plain_mpi(job, "between_nodes", case, ranks=4, flags=TWO_NODES)
    assert paths_of(result) == {"direct"}


def test_host_memory_spaces_out_the_votes(any_job):
    result = run(any_job, "the_gpu_comes_after_host_memory", ranks=2)
    assert counts_of_paths(result) == {"direct": 2 * 4, "pinned": 2 * 3, "pipelined": 2 * 2}


def test_a_rank_that_is_alone_and_has_nothing_to_do_still_votes(any_job):
    flags = [*TWO_NODES, "--record", "off", "--log", "protocols"]
    result = any_job.run("between_nodes", "one_rank_has_no_gpu", ranks=3, flags=flags)
    assert result.stderr.count("MPI_Bcast, 512.0 KiB: pipelined") == 3, str(result)


def test_one_rank_without_short_cuts_has_all_staged(any_job):
    variables = {1: {"MPIFERRY_SHORT_CUTS": "off"}}
    words = ["between_nodes", "one_rank_has_no_gpu"]
    result = run_verified(any_job, *words, flags=["--off-node"], rank_env=variables)
    assert paths_of(result) == {"pinned", "direct"}


def test_calls_that_are_staged(job):
    assert paths_of(run(job, "calls_that_are_staged")) == {"pinned", "direct"}


def test_a_sum_is_the_same_whatever_communicators_the_program_has_or_is_making(job):
    cases = ["one_rank_has_begun_a_duplicate", "many_communicators"]
    if job.mpi == "mpich":  # the others have too many to use up
        cases.append("the_mpi_has_no_communicator_left")
    assert paths_of(run(job, *cases, ranks=3, flags=["--off-node"])) == {"pipelined"}


@pytest.mark.threads
def test_threads_sum_among_messages(job):
    paths = paths_by_call(run(job, "threads_sum_among_messages", "--threads=2"))
    assert paths["MPI_Allreduce"] == {"pipelined"}


def test_a_scatter_in_place_leaves_the_roots_block_alone(job):
    result = run(job, "the_roots_block_of_a_scatter_does_not_exist", ranks=3)
    assert paths_by_call(result)["MPI_Scatter"] == {"pipelined"}
