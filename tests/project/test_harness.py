"""What the other tests rely on."""

from pathlib import Path

import pytest
from harness import wait_until

SHELL = Path("/bin/sh")


def test_time_limit_ends_every_process_and_keeps_the_output(job):
    # Nothing is started after the ranks have spoken: /proc shows no variables during an exec.
    script = """setsid sh -c 'echo "$NAME" >&2; kill -STOP $$' & wait"""
    names = {0: {"NAME": "first's"}, 1: {"NAME": "second"}}
    running = job.start(SHELL, "-c", script, layer=None, rank_env=names)
    wait_until(lambda: running.stderr(0) and running.stderr(1), "both ranks to speak")
    assert running.pid(1) in running.processes()
    with pytest.raises(AssertionError, match="still running"):
        running.wait(timeout=0)
    assert running.processes() == []
    assert running.kill().rank_stderr == ["first's\n", "second\n"]


def test_failed_job_fails_the_test(job):
    with pytest.raises(AssertionError, match="last words"):
        job.run(SHELL, "-c", "printf 'last %s' words >&2; exit 3", layer=None, ranks=1)
