"""mpiferry doctor, on MPIs with planted faults, without a GPU, and on bad input."""

import contextlib
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest
from doctor_jobs import (
    MEMORIES,
    WORKS,
    doctor_command,
    doctor_variables,
    passed_on,
    paths_by_call,
    run_doctor,
    state_of,
    try_doctor,
)
from harness import TIME_LIMIT, Running, read_if_there, wait_until
from staging_jobs import run_verified
from traces import properties

# A busy machine must not look like a hang.
PATIENT = ["--patience=60", "--time-limit=170", "--jobs=2"]
NO_GPU = {"CUDA_SIM_DEVICES": "0", "CUDA_VISIBLE_DEVICES": ""}


def fickle(job):
    return [job.program("libfickle_mpi.so")]


def above_8_kib(finding):
    return ["works", "works", finding, "-", "-"]


def processes_marked(folder: Path) -> list[int]:
    return Running([], None, 0, folder, folder).processes()  # type: ignore[arg-type]


@pytest.mark.sim
def test_an_mpi_that_fails_above_8_kib_is_caught_and_then_handled(job):
    believed = job.run("single_calls", "Send", layer="preload", preload=fickle(job), check=False)
    assert believed.returncode != 0

    report = run_doctor(job, "--only", "point-to-point,collectives", *PATIENT, preload=fickle(job))
    for memory in MEMORIES:
        expected = WORKS if memory == "host" else above_8_kib("crashes")
        assert report.table["point-to-point", memory] == expected, report.text
        assert report.table["collectives", memory] == WORKS, report.text
    assert report.failure("point-to-point", "vmm") == "MPI_Send: segmentation fault"
    assert "says that it is CUDA-aware. That is only partly true." in report.text
    assert "Simulated GPU" in report.text and "for CUDA 13" in report.text
    assert "stages the rest:\n  collectives\n" in report.text

    cases = ["Send", "Bcast", "Allreduce"]
    options = {"layer": "preload", "preload": fickle(job), "env": state_of(job)}
    result = run_verified(job, "single_calls", *cases, **options)
    assert passed_on(result, cases) == {"Bcast"}
    assert paths_by_call(result)["Allreduce"] == {"shared"}
    reason = f"on: following doctor's result {report.saved}; left to the MPI: collectives"
    assert properties(result.trace)["MPIFERRY::STAGING"] == reason
    assert f"mpiferry: staging {reason}\n" in result.stderr


@pytest.mark.sim
def test_wrong_data_refusals_and_silent_ends_in_some_memory_only(any_job):
    faults = {"FICKLE_FAULTS": "Allreduce=wrong Put=error Sendrecv=exit", "FICKLE_POOLS": "1"}
    only = ["--only", "point-to-point,reductions,put-get"]
    report = run_doctor(any_job, *only, *PATIENT, preload=fickle(any_job), env=faults)
    for memory in ("pool", "vmm"):
        assert report.table["reductions", memory] == above_8_kib("wrong"), report.text
        assert report.table["put-get", memory] == above_8_kib("error"), report.text
        # The launcher may drop the last lines of such a job.
        assert "crashes" in report.table["point-to-point", memory][:3], report.text
    assert all(row == WORKS for (_, memory), row in report.table.items() if memory in MEMORIES[:4])
    assert report.failure("reductions", "pool") == "MPI_Allreduce: byte 0 is wrong"
    assert "the job ended with status" in report.failure("point-to-point", "pool")

    options = {"layer": "preload", "preload": fickle(any_job), "env": state_of(any_job) | faults}
    cases = ["Send", "Allreduce", "Put"]
    for memory, expected in ("device", {"Send", "Allreduce"}), ("vmm", set()):
        result = run_verified(any_job, "single_calls", f"--memory={memory}", *cases, **options)
        assert passed_on(result, cases) == expected  # atomics are untried, so no window passes


@pytest.mark.sim
def test_a_hang_is_ended_and_no_other_process_is(any_job, tmp_path):
    faults = {"FICKLE_FAULTS": "Bcast=hang", "FICKLE_ABOVE": "0", "TEST_JOB_LOGS": str(tmp_path)}
    bystander = any_job.start(
        "single_calls", "Bcast", layer=None, preload=fickle(any_job), env=faults
    )
    flags = ["--only", "collectives", "--patience=1", "--jobs=6"]
    report = run_doctor(any_job, *flags, preload=fickle(any_job), env=faults)
    assert report.table["collectives", "device"] == ["hangs", "-", "-", "-", "-"], report.text
    assert report.failure("collectives", "device").endswith(": not done after 1 s")
    assert "That is false for what was tried" in report.text
    wait_until(lambda: not processes_marked(tmp_path), "doctor's jobs to end")
    assert bystander.launcher.poll() is None


@pytest.mark.smoke
def test_without_a_gpu_it_tries_the_host_and_saves_nothing(job):
    report = run_doctor(job, "--only", "point-to-point,io", *PATIENT, env=NO_GPU)
    assert report.table == {("point-to-point", "host"): WORKS, ("io", "host"): WORKS}
    assert re.search(r"^MPI +(MPICH|Open MPI|MVAPICH).*\d", report.text, re.MULTILINE)
    assert re.search(r"^GPU +none: \w", report.text, re.MULTILINE)
    assert "That was not put to the test" in report.text and "mpiferry run ./app" in report.text
    assert not (job.folder / "state").exists()


def test_the_probe_runs_without_the_layer(any_job):
    run_doctor(any_job, "--only", "io", *PATIENT, preload=[any_job.library], env=NO_GPU)
    assert not list(any_job.folder.glob("mpiferry-*")), "the layer wrote a trace"


def test_progress_shows_on_a_terminal(any_job):
    screen, terminal = pty.openpty()
    subprocess.run(
        doctor_command(any_job, "--only", "io", *PATIENT),
        env=any_job.build.environment() | doctor_variables(any_job, NO_GPU),
        cwd=any_job.folder,
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        timeout=TIME_LIMIT,
        check=True,
    )
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # how a terminal says that it has no more
        while more := os.read(screen, 65536):
            shown += more
    os.close(screen)
    assert b"\rstarting the MPI" in shown and b"of 1 rows" in shown and shown.endswith(b" \r")


def test_an_interrupt_ends_even_a_launcher_that_ignores_it(build, tmp_path):
    launcher = "sh -c 'trap \"\" TERM; echo up >started; sleep 1000' -n 2"
    doctor = subprocess.Popen(
        [build.command, "doctor", "--launcher", launcher],
        env=build.environment() | {"TEST_JOB_LOGS": str(tmp_path)},
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_until(lambda: read_if_there(tmp_path / "started"), "the launcher")
    doctor.send_signal(signal.SIGTERM)
    assert "interrupted" in doctor.communicate(timeout=TIME_LIMIT)[1]
    assert doctor.returncode == 1
    wait_until(lambda: not processes_marked(tmp_path), "the launcher to end")
    assert [path.name for path in tmp_path.iterdir()] == ["started"]


def test_the_time_limit_ends_a_launcher_that_never_answers(build, tmp_path):
    flags = ["--launcher", "sh -c 'sleep 1000' -n 2", "--time-limit", "1"]
    done = build.mpiferry("doctor", *flags, cwd=tmp_path)
    assert done.returncode == 1 and "within the time limit" in done.stderr


@pytest.mark.sim
def test_rows_stay_untried_and_staged_if_jobs_stop_starting(any_job):
    real = any_job.launcher
    any_job.launcher = ["sh", "-c", 'mkdir once && exec "$@"', "sh", *real]
    report = run_doctor(any_job, "--only", "io", *PATIENT, preload=fickle(any_job))
    assert all(row == ["-"] * 5 for row in report.table.values()) and len(report.table) == 6
    assert "no more jobs would start: mkdir" in report.text
    assert "stages every call" in report.text


@pytest.mark.sim
def test_a_result_that_cannot_be_saved_is_an_error(any_job):
    flags = ["--only", "point-to-point", "--doctor-results", "/dev/null/results", *PATIENT]
    done = try_doctor(any_job, *flags, preload=fickle(any_job), env={"FICKLE_FAULTS": "none"})
    assert done.returncode == 1 and "cannot save the result" in done.stderr
    assert "mpiferry run --stage always,no-point-to-point ./app" in done.stdout


@pytest.mark.parametrize(
    ("words", "status", "phrase"),
    [
        (["--lancher", "srun"], 2, "did you mean --launcher?"),
        (["--launcher"], 2, "needs a value"),
        (["--launcher", "srun", "-n", "2"], 2, "in quotes"),
        (["--launcher", " "], 2, "--launcher cannot be"),
        (["--only", "other"], 2, "point-to-point, derived-types"),
        (["--jobs=0"], 2, "whole number"),
        (["--mpi", "lam"], 2, "mpich, openmpi"),
        (["--launcher", "./no-such-launcher"], 1, "No such file"),
        (["--launcher", "false"], 1, "it ended with status 1"),
        (["--launcher", "'unclosed"], 1, "did not start the probe"),
    ],
)
def test_bad_input(build, tmp_path, words, status, phrase):
    done = build.mpiferry("doctor", *words, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert phrase in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_one_rank_is_too_few(any_job):
    launcher = " ".join([*any_job.launcher, "-n 1"])
    done = try_doctor(any_job, "--launcher", launcher)
    assert done.returncode == 1 and "a job of 1 rank" in done.stderr
