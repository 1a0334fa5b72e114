"""File transfers by cuFile: its test double on the simulated driver, the real one on a GPU."""

import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import ROOT, Job, Result
from staging_jobs import paths_of, run_verified
from traces import events

pytestmark = pytest.mark.cuda

ON = ["--gpudirect", "on"]


@pytest.fixture
def in_memory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mpiferry-test-", dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def refusals() -> dict[int, str]:
    """What the real cuFile has said of each file system; empty if it took a file."""
    return {}


@pytest.fixture
def folder(any_job: Job, in_memory: Path, refusals: dict[int, str]) -> Path:
    """One whose files cuFile accepts."""
    if any_job.build.driver == "sim":
        return any_job.folder
    for place in (any_job.folder, in_memory):
        system = place.stat().st_dev
        if system not in refusals:
            probe = Job(any_job.build, any_job.mpi, any_job.launcher, in_memory / str(system))
            probe.folder.mkdir()
            words = ["one_round_trip", f"--folder={place}"]
            said = probe.run("file_direct", *words, ranks=1, flags=ON).stderr
            refusals[system] = "".join(re.findall(r"cuFile (?:cannot be used|refuses).*", said))
        if not refusals[system]:
            return place
    pytest.skip("; ".join(set(refusals.values())))


def check_paths(result: Result) -> None:
    """Each transfer of GPU memory must have taken the path that the program printed."""
    leaves = sorted(events(result.trace, "LEAVE"), key=lambda event: event.location)
    taken = [event.attributes.get("path", "direct") for event in leaves]
    expected = re.findall(r"^path (\w+)$", result.stdout, re.MULTILINE)
    assert "cufile" in expected
    assert [path for path in taken if path != "direct"] == expected, str(result)


def test_transfers_equal_those_from_the_host(job, folder):
    flags = [*ON, "--sync", "device"]
    result = run_verified(job, "file_direct", f"--folder={folder}", ranks=1, flags=flags)
    assert result.stdout.count("ok ") == 8
    check_paths(result)
    assert not list(job.folder.glob("cufile*.log")) + list(folder.glob("cufile*.log"))
    assert re.search(r"device, cufile +\d", job.build.mpiferry("report", result.trace).stdout)


def test_ranks_share_a_file(job, folder):
    words = ["ranks_side_by_side", f"--folder={folder}"]
    check_paths(run_verified(job, "file_direct", *words, flags=ON))


@pytest.mark.parametrize("case", ["captures", "a_reset"])
def test_cufile_is_kept_from_what_it_would_spoil(any_job, folder, case):
    check_paths(run_verified(any_job, "file_direct", case, f"--folder={folder}", ranks=1, flags=ON))


@pytest.mark.sim
def test_closing_cufile_spares_a_capture(any_job, folder):
    words = ["closing_during_a_capture", f"--folder={folder}"]
    check_paths(run_verified(any_job, "file_direct", *words, ranks=1, flags=ON))


def test_a_reset_under_an_open_file_spares_the_data_and_the_trace(any_job, folder):
    words = ["a_reset_while_a_file_is_open", f"--folder={folder}"]
    result = any_job.run("file_direct", *words, ranks=1, flags=ON, check=False)
    assert f"ok {words[0]}" in result.stdout
    check_paths(result)


@pytest.mark.sim
def test_cufile_is_not_opened_again_when_descriptors_run_short(any_job, folder):
    words = ["few_descriptors_are_left", f"--folder={folder}"]
    result = any_job.run("file_direct", *words, ranks=1, flags=ON)
    check_paths(result)
    assert "half of the process's file descriptors are in use" in result.stderr


@pytest.mark.sim
def test_staging_does_what_cufile_leaves_undone(any_job, folder):
    result = any_job.run("file_direct", "faults", f"--folder={folder}", ranks=1, flags=ON)
    check_paths(result)
    refusal, failure = re.findall(r"warning: rank 0: (.*)", result.stderr)
    assert re.match(r"cuFile refuses a file.*5027", refusal)
    assert re.match(r"cuFileWrite failed.*5030", failure)


@pytest.mark.sim
def test_a_cufile_that_does_not_start_costs_one_warning(any_job, folder):
    words = ["one_round_trip", f"--folder={folder}"]
    variables = {"CUFILE_SIM_FAULT": "no-driver"}
    result = any_job.run("file_direct", *words, ranks=1, flags=ON, env=variables)
    assert paths_of(result) == {"direct", "pinned"}
    assert result.stderr.count("cuFileDriverOpen gave error 5001") == 1


@pytest.mark.sim
@pytest.mark.parametrize(
    ("choice", "has_direct_path", "is_tmpfs", "gpus", "is_used"),
    [
        ("auto", False, False, 1, False),
        ("auto", True, False, 1, True),
        ("auto", True, False, 2, False),  # cuFile would make a context on the unused one
        ("auto", True, True, 1, False),
        ("off", True, False, 1, False),
        (None, True, False, 1, False),
    ],
)
def test_the_setting(any_job, folder, in_memory, choice, has_direct_path, is_tmpfs, gpus, is_used):
    place = in_memory if is_tmpfs else folder
    system = subprocess.check_output(["stat", "-f", "-c", "%T", place], text=True).strip()
    if (system == "tmpfs") != is_tmpfs or Path("/proc/driver/nvidia-fs").exists():
        pytest.skip(f"{place} is on {system}, or this node has nvidia-fs")
    log = folder / "asked-for.log"
    variables = {"CUFILE_USE_PCIP2PDMA": str(has_direct_path), "CUFILE_LOGFILE_PATH": str(log)}
    variables["CUDA_SIM_DEVICES"] = str(gpus)
    words = ["one_round_trip", f"--folder={place}"]
    flags = ["--gpudirect", choice] if choice else []
    result = run_verified(any_job, "file_direct", *words, ranks=1, flags=flags, env=variables)
    assert paths_of(result) == {"direct", "cufile" if is_used else "pinned"}
    assert log.exists() == is_used


def test_the_benchmark_times_cufile(any_job, folder):
    build = any_job.build
    words = [sys.executable, ROOT / "tests/bench/files.py", shlex.join(any_job.launcher)]
    words += [f"--build={build.path}", f"--mpi={any_job.mpi}", f"--folder={folder}", "--cufile"]
    variables = any_job.launcher_variables(any_job.folder)
    done = build.run(*words, "--repeats=1", f"--bytes={4 << 20}", env=variables)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"^\| MPI_File_\w+ by cuFile", done.stdout, re.MULTILINE)) == 2
