"""Recording on file systems whose locks stay on the node, or that cannot map a file for writing."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from harness import wait_until
from rehearsal import JOURNAL, calls, gaps, sent_tags, summary_rows, total
from traces import verify

LOCK = ".traces.lock"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(("locks", "node"), [("files", "other"), ("none", "other"), ("none", "")])
def test_a_second_job_keeps_out_of_a_running_ones_folder(rehearsal, build, locks, node):
    cluster = rehearsal.file_system(LOCKS=locks)
    with rehearsal.waiting(2, "hangs", 3, **cluster) as first:
        second = rehearsal.attempt(3, "messages", 5, NODE=node, **cluster)
        first.communicate()
    assert (second.returncode, second.stderr.count("a running job writes to")) == (0, 1)
    assert " 6 messages" in verify(build, rehearsal.trace)
    assert " 15 messages" in verify(build, rehearsal.trace / "concurrent-1")
    assert names_in(rehearsal.trace) == ["concurrent-1", "traces", "traces.def", "traces.otf2"]


@pytest.mark.parametrize("after_a_crash", [False, True])
def test_jobs_that_start_together_get_a_folder_each(rehearsal, build, after_a_crash):
    if after_a_crash:
        rehearsal.leave_dead_job(1, 1)
    variables = build.environment() | rehearsal.variables(**rehearsal.file_system(LOCKS="none"))
    jobs = [
        subprocess.Popen(
            [rehearsal.program, "1", "hangs", str(count)],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for count in range(2, 8)
    ]
    assert [job.stdout and job.stdout.readline() for job in jobs] == [b"waiting\n"] * 6
    for job in jobs:
        job.communicate()
    folders = [rehearsal.trace, *rehearsal.trace.glob("concurrent-*")]
    assert sorted(len(sent_tags(folder)) for folder in folders) == list(range(2, 8))


@pytest.mark.parametrize("age", [0, 3600])
def test_a_job_that_died_on_another_node_is_moved_aside(rehearsal, build, age):
    cluster = rehearsal.file_system(LOCKS="none")
    rehearsal.leave_dead_job(1, 2, NODE="other")
    os.utime(rehearsal.trace / LOCK, (time.time() - age,) * 2)
    rehearsal.run(1, "messages", 5, **cluster)
    assert " 5 messages" in verify(build, rehearsal.trace)
    assert "inside MPI_Recv" in build.mpiferry("recover", rehearsal.trace / "previous-1").stdout


def test_a_suspended_job_keeps_its_folder(rehearsal, build):
    cluster = rehearsal.file_system(LOCKS="files")
    with rehearsal.waiting(1, "hangs", 3, **cluster) as first:
        os.killpg(first.pid, signal.SIGSTOP)
        os.utime(rehearsal.trace / LOCK, (0, 0))
        second = rehearsal.attempt(1, "nothing", NODE="other", **cluster)
        os.killpg(first.pid, signal.SIGCONT)
        first.communicate()
    assert "a running job writes to" in second.stderr
    assert " 3 messages" in verify(build, rehearsal.trace)


@pytest.mark.parametrize("mappings", ["", "none"])
def test_a_job_whose_folder_was_replaced_leaves_the_new_one_alone(rehearsal, build, mappings):
    with rehearsal.waiting(1, "runs", 10**9, **rehearsal.file_system(MAPPINGS=mappings)) as first:
        shutil.move(rehearsal.trace, rehearsal.folder / "moved")
        with rehearsal.waiting(1, "hangs", 3000) as second:
            first.communicate()
            assert names_in(rehearsal.trace) == [LOCK, JOURNAL]
            second.communicate()
    assert first.returncode == 0
    assert sent_tags(rehearsal.trace) == list(range(3000))


def test_recover_keeps_out_of_a_running_jobs_folder(rehearsal, build):
    rehearsal.run(1, "nothing", output="earlier", convert="later")
    variables = rehearsal.variables(**rehearsal.file_system(LOCKS="files"))
    with rehearsal.waiting(1, "hangs", 3) as job:
        words = ["recover", "earlier", "-o", rehearsal.trace]
        done = build.mpiferry(*words, env=variables, cwd=rehearsal.folder)
        job.communicate()
    assert (done.returncode, "a running job writes to" in done.stderr) == (1, True)
    assert " 3 messages" in verify(build, rehearsal.trace)


def test_a_conversion_on_another_node_keeps_jobs_and_conversions_out(rehearsal, build):
    cluster = rehearsal.file_system(LOCKS="files")
    rehearsal.leave_dead_job(1, 1)
    # A holder of the job's lock stands in for a conversion, which would be over too soon.
    with rehearsal.waiting(1, "hangs", 1, output=rehearsal.folder / "holder"):
        os.link(rehearsal.folder / "holder" / LOCK, rehearsal.trace / ".traces.conversion-lock")
        done = build.mpiferry("recover", rehearsal.trace, env=rehearsal.variables(**cluster))
        assert "another process is converting" in done.stderr
        assert "concurrent-1" in rehearsal.attempt(1, "nothing", **cluster).stdout


@pytest.mark.parametrize("record", ["trace", "summary"])
def test_without_mappings_a_job_is_recorded_whole(rehearsal, build, record):
    unmapped = rehearsal.file_system(MAPPINGS="none")
    done = rehearsal.attempt(2, "messages", 20000, record=record, **unmapped)
    (warning,) = done.stderr.splitlines()
    assert "cannot be mapped: No such device" in warning
    if record == "summary":
        assert total(summary_rows(rehearsal.trace), "MPI_Send") == 40000
    else:
        verify(build, rehearsal.trace)
        assert gaps(rehearsal.trace) == set()
        assert sent_tags(rehearsal.trace, 1) == list(range(20000))


@pytest.mark.parametrize("scene", ["gpu", "forks"])
def test_without_mappings_gpu_work_and_forks_are_as_with_them(rehearsal, build, scene):
    rehearsal.run(1, scene)
    mapped = verify(build, rehearsal.trace)
    assert rehearsal.attempt(1, scene, **rehearsal.file_system(MAPPINGS="none")).returncode == 0
    assert verify(build, rehearsal.trace) == mapped


def test_without_mappings_a_job_of_few_calls_loses_none(rehearsal):
    rehearsal.leave_dead_job(1, 20, **rehearsal.file_system(MAPPINGS="none"))
    assert "inside MPI_Recv" in rehearsal.recover().stdout
    assert sent_tags(rehearsal.trace) == list(range(20))


def test_without_mappings_a_hanging_job_shows_all_its_calls(rehearsal):
    with rehearsal.waiting(1, "hangs", 30000, **rehearsal.file_system(MAPPINGS="none")):
        wait_until(lambda: "tag 42, 4096" in rehearsal.recover().stdout, "the last call")
    assert sent_tags(rehearsal.trace) == list(range(30000))


def test_without_mappings_an_exit_loses_nothing(rehearsal):
    rehearsal.attempt(1, "exits", 30000, **rehearsal.file_system(MAPPINGS="none"))
    assert rehearsal.recover().stderr == ""
    assert sent_tags(rehearsal.trace) == list(range(30000))


def test_without_mappings_a_kill_leaves_an_unbroken_start(rehearsal, build):
    unmapped = rehearsal.file_system(MAPPINGS="none")
    for fatal_call in (10, 700, 3000, 9000, 20000):
        shutil.rmtree(rehearsal.trace, ignore_errors=True)
        rehearsal.attempt(1, "killed", "count", fatal_call, 30000, **unmapped)
        assert rehearsal.recover().stderr == ""
        tags = sent_tags(rehearsal.trace)
        assert tags == [i for i in range(2 * len(tags)) if i % 8 < 5][: len(tags)]
        assert tags
        assert calls(rehearsal.trace, "MPI_Init")
