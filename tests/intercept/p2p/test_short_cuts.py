"""Short cuts between ranks on one node. The cases are in tests/programs/short_cuts/.

A job is dear on a real GPU, so each runs many cases. There MPS is as the host has it.
"""

import contextlib
import os
import re
import stat
from pathlib import Path
from typing import Any

import pytest
from harness import Job, Result, Variables, Word, wait_until
from staging_jobs import paths_by_call, paths_of, run_verified, run_with_reports

pytestmark = pytest.mark.cuda

ON = {"MPIFERRY_SHORT_CUTS": "on"}
MPS = {"CUDA_SIM_MPS": "1"}
ALL_THREE = {"shared", "mapped", "ring"}
TINY_RINGS = ["--pinned-limit", "1M", "--device-limit", "8M"]
SMALLER = "--large=300000"  # enough for a rendezvous where ranks do not take turns on a GPU

LOOKALIKES = [
    "a_matching_probe_ends_no_synchronous_send",
    "every_length_before_between_and_after_control_messages",
    "lookalikes_and_control_messages_are_started_together",
]
FORMS = ["persistent_requests_keep_their_order", "sendrecv_and_replace_receive_control_messages"]
WAITS = [
    "waitall_takes_file_requests_and_generalised_ones",
    "waitany_of_nothing_gives_an_empty_status",
    "waits_tell_of_a_truncated_persistent_receive",
]
WITHDRAWALS = [
    "the_receiver_sits_in_another_call",
    "the_receiver_is_late",
    "the_sender_sits_in_another_call",
    "a_synchronous_send_outlasts_its_timeout",
    "the_sender_finalizes_first",
]
LIFETIMES = [
    "an_address_comes_back_with_other_data",
    "the_program_maps_an_address_that_was_sent",
    "a_kernel_spins_meanwhile",
    "either_side_resets",
]

with_and_without_mps = pytest.mark.parametrize(
    "mps", [pytest.param({}, id="as-it-is"), pytest.param(MPS, id="mps", marks=pytest.mark.sim)]
)


def run(job: Job, mps: Variables, *arguments: Word, **options: Any) -> Result:
    sizes = [SMALLER] if mps else []
    return run_verified(job, "short_cuts", *arguments, *sizes, env={**ON, **mps}, **options)


def paths_counted(result: Result) -> set[str]:
    """From the closing lines, for jobs whose trace is missing or unsound."""
    line = re.search(r"messages by short cuts: (.*)", result.stderr)
    assert line, str(result)
    return set(re.findall(r"[1-9]\d* (\w+)", line[1]))


@with_and_without_mps
@pytest.mark.parametrize("flags", [[], TINY_RINGS], ids=["roomy", "tiny"])
def test_random_traffic(job, mps, flags):
    seed = f"--seed={len(mps) + len(flags)}"
    assert paths_of(run(job, mps, "random_traffic", seed, flags=flags)) >= ALL_THREE


@with_and_without_mps
@pytest.mark.threads
def test_random_traffic_in_threads(job, mps):
    result = run(job, mps, "random_traffic", "--threads=3", "--rounds=12", "--seed=6")
    assert paths_of(result) >= ALL_THREE


@pytest.mark.smoke
def test_a_truncation_reaches_the_handler_that_the_mpi_would_call(job):
    case = "a_truncation_reaches_the_handler_that_the_mpi_would_call"
    result = job.run("short_cuts", case, flags=["--record", "off"], env=ON)
    assert f"ok {case}" in result.rank_stdout[0]
    assert "shared" in paths_counted(result)


@pytest.mark.smoke
def test_without_recording(any_job):
    """Also has the case whose trace cannot be sound: MPICH 5 hides its truncations."""
    arguments = ["a_truncated_message_is_no_control_message", "random_traffic", "--seed=7"]
    result = any_job.run("short_cuts", *arguments, flags=["--record", "off"], env=ON | MPS)
    assert paths_counted(result) == ALL_THREE


@pytest.mark.sim
def test_ranks_on_different_gpus(any_job):
    arguments = ["random_traffic", "--rounds=20", *FORMS, "either_side_resets", "--devices=2"]
    assert paths_of(run(any_job, {}, *arguments, SMALLER, ranks=3)) >= ALL_THREE


@pytest.mark.smoke
@with_and_without_mps
def test_lookalikes_and_other_forms(job, mps):
    of_mpi_4 = ["waitall_takes_partitions_and_persistent_collectives"] if job.is_mpich else []
    result = run(job, mps, *LOOKALIKES, *FORMS, *WAITS, *of_mpi_4, warns="every length")
    assert paths_of(result) >= ALL_THREE


def test_lookalikes_in_a_job_of_one_rank(job):
    assert "mapped" in paths_of(run(job, {}, *LOOKALIKES, ranks=1, warns="every length"))


@with_and_without_mps
def test_exchanges_and_buffered_sends(job, mps):
    cases = ["all_ranks_exchange_in_the_same_way", "buffered_sends_need_no_receiver"]
    of_mpi_4 = [
        "an_exchange_ends_while_its_receiver_sits_in_another_call",
        "exchanges_that_receive_from_nobody_end_one_by_one",
    ] * job.is_mpich
    paths = paths_by_call(run(job, mps, *cases, *of_mpi_4))
    assert "ring" in paths["MPI_Sendrecv_replace"] and "mapped" not in paths["MPI_Sendrecv_replace"]
    assert "mapped" in paths["MPI_Bsend"] & paths["MPI_Ibsend"]
    if of_mpi_4:
        assert "mapped" in paths["MPI_Isendrecv"] and "ring" in paths["MPI_Isendrecv_replace"]
        assert "pageable" in paths["MPI_Recv"]


@pytest.mark.sim
@pytest.mark.parametrize(("mps", "path"), [({}, "shared"), (MPS, "ring")], ids=["turns", "mps"])
def test_a_grid_takes_a_kernel_only_where_that_needs_no_turn(any_job, mps, path):
    assert paths_by_call(run(any_job, mps, "a_grid_of_few_rows_is_sent"))["MPI_Sendrecv"] == {path}


@pytest.mark.sim
def test_a_burst_takes_one_turn_and_no_wait_for_a_stream(job):
    result = job.run(
        "short_cuts", "a_burst_is_fetched_by_one_launch", flags=["--record", "off"], env=ON
    )
    assert result.rank_stdout[0] == "ok a_burst_is_fetched_by_one_launch\n"
    assert "mapped" in paths_counted(result)


WITHIN_A_RANK = [
    "every_kind_and_shape_is_copied_within_a_rank",
    "every_kind_is_reduced_within_a_rank",
]
CANCELLED = "a_cancelled_send_to_oneself_ends_before_its_receive"


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("ranks", "mps"), [(1, {}), pytest.param(2, MPS, marks=pytest.mark.sim)], ids=["alone", "mps"]
)
def test_calls_within_a_rank_stay_on_the_gpu(job, ranks, mps):
    result = run(job, mps, *WITHIN_A_RANK, ranks=ranks)
    paths = paths_by_call(result)
    assert paths["MPI_Pack"] == paths["MPI_Unpack"] == {"mapped"}
    assert paths["MPI_Reduce_local"] == {"mapped", "direct"}  # the latter on host memory
    # A blocking send can time out on a busy machine, and the next few then take another path.
    assert all("mapped" in paths[f"MPI_{name}"] for name in ("Sendrecv", "Send", "Isend", "Recv"))


@pytest.mark.sim
def test_small_calls_within_a_rank_wait_for_no_turn_on_the_gpu(any_job):
    paths = paths_by_call(run(any_job, {}, FORMS[0], *WITHIN_A_RANK, CANCELLED))
    assert paths["MPI_Pack"] == {"pinned", "mapped"}
    assert paths["MPI_Reduce_local"] == {"pinned", "direct"}
    assert "shared" in paths["MPI_Sendrecv"]


def test_a_send_to_oneself_ends_without_its_receive(job):
    result = run(job, {}, CANCELLED, ranks=1)
    assert paths_by_call(result)["MPI_Recv"] == {"pageable"}


@pytest.mark.parametrize("ranks", [1, 2])
def test_random_traffic_to_oneself(job, ranks):
    arguments = ["random_traffic", "--rounds=25", *FORMS, "--to-self=1", f"--seed={ranks}"]
    assert "mapped" in paths_of(run(job, {}, *arguments, ranks=ranks))


@pytest.mark.threads
def test_threads_send_to_their_own_rank(job):
    result = run(job, {}, "random_traffic", "--threads=3", "--rounds=8", ranks=1)
    assert "mapped" in paths_of(result)


@pytest.mark.alone
def test_a_rank_copies_beside_a_kernel_that_fills_the_gpu(any_job):
    result = run(any_job, {}, "a_kernel_fills_the_gpu_while_a_rank_copies", ranks=1)
    assert "mapped" in paths_of(result)
    assert "kernels left no room on a GPU" in result.stderr


@with_and_without_mps
def test_buffered_messages(job, mps):
    # The first rendezvous that its receiver ignores is withdrawn, however fast the machine is.
    assert paths_of(run(job, mps, *WITHDRAWALS)) >= {"mapped", "ring", "pageable"}


def test_sends_that_are_never_completed_still_arrive(any_job):
    result = any_job.run("short_cuts", "the_sender_finalizes_first", "--forget=1", env=ON)
    assert paths_of(result) >= {"mapped", "ring"}


@with_and_without_mps
def test_memory_and_contexts_come_and_go(any_job, mps):
    assert paths_of(run(any_job, mps, *LIFETIMES)) >= ALL_THREE


def test_a_receiver_may_reset_and_go_on_with_host_memory(any_job):
    result = any_job.run("short_cuts", "the_receiver_resets_and_goes_on_with_host_memory", env=ON)
    assert paths_of(result) >= ALL_THREE


def test_one_rank_makes_communicators_in_a_callback(job):
    assert "shared" in paths_of(run(job, {}, "one_rank_makes_communicators_in_a_callback"))


def test_receives_that_were_posted_before_cuda_was_loaded(job):
    result = run_verified(job, "late_cuda", "receives_wait_while_the_driver_is_loaded", env=ON)
    assert "shared" in paths_of(result)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    "case", ["receives_wait_while_the_driver_is_loaded", "many_messages_precede_the_driver"]
)
def test_short_cuts_open_after_calls_that_bypassed_the_layer(job, case, ranks):
    result = job.run("late_cuda", case, ranks=ranks, flags=["--record", "off"], env=ON)
    assert f"ok {case}" in result.stdout
    assert paths_counted(result)


def test_a_receive_that_another_tool_passes_on_is_counted_once(job):
    options = {"layer": "preload", "preload": [job.program("libother_tool.so")]}
    env = ON | {"MPIFERRY_RECORD": "off"}
    result = job.run("late_cuda", "many_messages_precede_the_driver", env=env, **options)
    assert paths_counted(result)


def test_short_cuts_open_after_an_error_handler_has_jumped(job):
    cases = ["an_error_handler_jumps_out_of_receives", "receives_wait_while_the_driver_is_loaded"]
    assert paths_counted(job.run("late_cuda", *cases, flags=["--record", "off"], env=ON))


def test_short_cuts_open_after_a_callback_has_jumped(job):
    assert paths_counted(job.run("late_cuda", "a_callback_jumps_out_before_gpu_messages", env=ON))


@pytest.mark.sim
@pytest.mark.parametrize("devices", [1, 2])
def test_no_cuda_call_fails_and_no_other_gpu_is_touched(any_job, devices):
    arguments = ["random_traffic", "--rounds=20", *LIFETIMES[:2], f"--devices={devices}", SMALLER]
    result, seen = run_with_reports(any_job, "short_cuts", *arguments, env=ON | MPS)
    assert paths_of(result) >= ALL_THREE
    assert [report["failed_calls"] for report in seen] == [0, 0]
    assert [sum(report["contexts_made"]) for report in seen] == [1, 1]


@pytest.mark.sim
@pytest.mark.parametrize("function", ["cuIpcGetMemHandle", "cuIpcOpenMemHandle"])
def test_where_nothing_can_be_mapped_the_shared_ring_serves(any_job, function):
    failing = {**MPS, "CUDA_SIM_FAIL": f"{function}:1+"}
    result = run(any_job, failing, *FORMS, warns="pass through host memory")
    assert paths_of(result) & ALL_THREE == {"shared"}


@pytest.mark.sim
def test_buffered_messages_stop_at_the_limit(any_job):
    result = run(any_job, MPS, "buffered_messages_do_not_pile_up", flags=TINY_RINGS)
    assert paths_of(result) >= {"mapped", "pageable"}


@pytest.mark.alone
def test_a_full_gpu_gets_no_ring(any_job):
    result = run(any_job, {}, "the_gpu_is_full", warns="no memory to spare for the device ring")
    assert paths_of(result) & {"shared", "ring"} == {"shared"}


@pytest.mark.alone
def test_a_hundred_mapped_allocations_come_back(any_job):
    size, mps = (1 << 20, MPS) if any_job.build.driver == "sim" else (32 << 20, {})
    result = run(any_job, mps, "freed_memory_comes_back", f"--bytes={size}", "--sends=3")
    assert "mapped" in paths_of(result)


@pytest.mark.alone
def test_mapped_allocations_beyond_the_limit_come_back(any_job):
    """The simulated ones are small, and as much larger than the limits."""
    is_real = any_job.build.driver == "gpu"
    size, flags = (1 << 30, []) if is_real else (5 << 20, TINY_RINGS)
    words = ["freed_memory_comes_back", f"--bytes={size}", "--sends=4", "--times=5"]
    result = run(any_job, {}, *words, flags=flags)
    assert paths_of(result) == {"direct", "pageable", "mapped"}


@with_and_without_mps
@pytest.mark.threads
def test_threads_that_probe_are_told_true_counts(job, mps):
    result = run(job, mps, "threads_probe_one_envelope", "--threads=4", f"--seed={1 + len(mps)}")
    assert paths_of(result) >= {"shared", "mapped"}


@with_and_without_mps
def test_a_receive_writes_only_its_message_and_not_late(job, mps):
    cases = ["counts_overstate_their_buffers", "a_receive_that_is_left_open_is_not_written_later"]
    assert paths_of(run(job, mps, *cases, f"--seed={1 + len(mps)}")) >= ALL_THREE


@pytest.fixture(params=["as-it-is", pytest.param("12.0", marks=pytest.mark.sim)])
def driver(request, build):
    """Variables for each rank. A driver before 12.5 cannot be asked whether a context is idle."""
    old = {"LD_LIBRARY_PATH": f"{build.path}/sim/12.0:{build.environment().get('LD_LIBRARY_PATH')}"}
    return dict.fromkeys(range(2), old if request.param == "12.0" else {})


@pytest.mark.sim
def test_what_is_known_of_host_buffers_is_forgotten(any_job):
    run(any_job, {}, "a_host_buffer_is_asked_about_again_after_an_allocation_or_a_graph")


def test_the_programs_own_cuda_work_is_left_alone(any_job, driver):
    cases = [
        "a_capture_survives",
        "the_program_maps_new_memory_with_no_call_between",
        "a_window_comes_and_goes_beside_a_kernel",
    ]
    assert paths_of(run(any_job, {}, *cases, rank_env=driver)) >= ALL_THREE


@pytest.mark.alone
def test_the_program_gets_its_memory_back_at_once(any_job, driver):
    cases = ["freed_memory_is_free_with_no_call_between", "the_ring_gives_way_to_an_allocation"]
    small = {rank: {**own, "CUDA_SIM_MEMORY_MIB": "1024"} for rank, own in driver.items()}
    assert paths_of(run(any_job, {}, *cases, rank_env=small)) >= ALL_THREE


@pytest.mark.alone
@with_and_without_mps
def test_messages_pass_a_kernel_that_fills_the_gpu(any_job, mps):
    result = run(any_job, mps, "a_kernel_fills_the_gpu_until_messages_have_passed")
    assert paths_of(result) >= ALL_THREE
    assert "kernels left no room on a GPU" in result.stderr


def test_shared_memory_is_the_users_alone_and_has_no_name(any_job):
    """Memory without a name goes with its last process, however that ends."""
    program = any_job.build.path / "bench" / any_job.mpi / "exchange"
    arguments = ["latency:4096", "--milliseconds=60000"]
    running = any_job.start(program, *arguments, flags=["--record", "off"], env=ON)

    def files() -> list[os.stat_result]:
        found = []
        for link in Path("/proc", str(running.pid(0)), "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # the rank closes other files meanwhile
                if "memfd:mpiferry" in os.readlink(link):
                    found.append(link.stat())
        return found

    wait_until(lambda: len(files()) == 3, "rank 0 to open its peer's control segment")
    assert {(stat.S_IMODE(file.st_mode), file.st_nlink) for file in files()} == {(0o600, 0)}
    running.kill()
