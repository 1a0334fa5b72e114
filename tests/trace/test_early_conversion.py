"""The conversion that goes on while a job with many calls runs."""

import os
import re
import shutil
import time

import pytest
from harness import wait_until
from rehearsal import JOURNAL, gaps, site
from small_disk import on_small_disk
from traces import otf2_print, verify

pytestmark = [
    pytest.mark.threads,
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores"),
]

ROUNDS = 200


def run(rehearsal, ranks=1, meanwhile=lambda: None, **settings):
    """Returns the times that the job printed."""
    shutil.rmtree(rehearsal.trace, ignore_errors=True)
    with rehearsal.waiting(ranks, "long_run", ROUNDS, **settings) as job:
        meanwhile()
        times = list(map(int, re.findall(r"^\d+$", job.communicate()[0], re.MULTILINE)))
    assert job.returncode == 0
    return times


def await_start(rehearsal, rank=0):
    wait_until((rehearsal.trace / JOURNAL / str(rank) / "traces").exists, "the conversion")


def events_without_times(trace, rank):
    printed = otf2_print(trace, "-Werror", "-L", str(rank))
    return re.sub(r" <\d+>| +\d{9,} ", "", printed).splitlines()


def test_the_trace_is_that_of_a_conversion_at_the_end(rehearsal):
    run(rehearsal, 2, convert="later")
    assert not (rehearsal.trace / JOURNAL / "1").exists()
    assert rehearsal.recover().returncode == 0
    expected = events_without_times(rehearsal.trace, 1)
    marked = site("support/recording/control_scenes.c", "round")
    assert sum(marked in line for line in expected) == ROUNDS

    run(rehearsal, 2, lambda: await_start(rehearsal, 1))
    assert events_without_times(rehearsal.trace, 1) == expected
    assert not (rehearsal.trace / JOURNAL).exists()
    verify(rehearsal.build, rehearsal.trace)


def test_times_are_right_long_after_the_rate_was_measured(rehearsal):
    def rest():
        await_start(rehearsal)
        time.sleep(1)

    first, last = run(rehearsal, 1, rest)
    printed = otf2_print(rehearsal.trace)
    times = list(
        map(int, re.findall(r"^ENTER +0 +(\d+) .*MPI_(?:Send|Recv)", printed, re.MULTILINE))
    )
    assert times[-402] < first < times[-401] < times[-1] < last


def test_recover_may_take_its_files_from_a_running_job(rehearsal):
    def recover():
        await_start(rehearsal)
        assert rehearsal.recover().stderr == ""

    run(rehearsal, 1, recover)
    assert f" {200 * ROUNDS} messages" in verify(rehearsal.build, rehearsal.trace)
    assert gaps(rehearsal.trace) == set()
    assert not (rehearsal.trace / JOURNAL).exists()


def test_it_gives_way_to_a_program_that_fills_the_disk(rehearsal):
    under = on_small_disk(rehearsal.build, rehearsal.folder, "size=640m")
    scene = ["crowds_out_early_events", "disk/results", f"disk/t/{JOURNAL}/0/traces/0.evt"]
    done = rehearsal.attempt(1, *scene, under=under, output="disk/t", trace_limit=0)
    assert (done.returncode, done.stderr) == (0, "")
    if done.stdout.startswith("not written"):
        pytest.skip("no core was idle")
    assert " 100000 messages" in verify(rehearsal.build, rehearsal.folder / "saved/t")


def test_a_killed_job_loses_nothing_and_recover_clears_up(rehearsal):
    with rehearsal.waiting(1, "long_run", ROUNDS):
        await_start(rehearsal)
    assert rehearsal.recover().stderr == ""
    assert f" {200 * (ROUNDS - 1)} messages" in verify(rehearsal.build, rehearsal.trace)
    assert not (rehearsal.trace / JOURNAL / "0").exists()
