"""Runs a job that may crash or hang, and leaves none of its processes behind."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

MARK = "BENCH_JOB"
# Not tied to the start of a line, since banners need not end theirs.
FIGURE = re.compile(rb"(time|wrong) ([a-z-]+) (\d+) (\d+\.\d{3})")


@dataclass(frozen=True)
class Ending:
    output: bytes  # less its NULs
    seconds: float
    failure: str | None


def kill_marked(mark: str) -> None:
    """Launchers give ranks process groups of their own, so the job's are known by a variable."""
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if f"{MARK}={mark}".encode() in Path("/proc", name, "environ").read_bytes().split(
                b"\0"
            ):
                os.kill(int(name), signal.SIGKILL)


def watch(command: Sequence[str], variables: Mapping[str, str], patience: float) -> Ending:
    """The job has hung once it has printed no figure for `patience` seconds."""
    mark = uuid.uuid4().hex
    start = time.monotonic()
    deadline = start + patience
    output = b""
    figures = 0
    with subprocess.Popen(
        command,
        env={**os.environ, **variables, MARK: mark},
        stdin=subprocess.PIPE,  # kept open: Hydra may die passing an end of input to a finished job
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as launcher:
        assert launcher.stdout is not None
        pipe = launcher.stdout.fileno()
        try:
            while (left := deadline - time.monotonic()) > 0:
                if not select.select([pipe], [], [], min(left, 0.1))[0]:
                    if launcher.poll() is not None:
                        break  # a rank that outlived it holds the pipe open
                elif more := os.read(pipe, 1 << 16):
                    output += more.replace(b"\0", b"")
                    figures, before = len(FIGURE.findall(output)), figures
                    if figures > before:
                        deadline = time.monotonic() + patience
                elif launcher.poll() is None:
                    time.sleep(0.001)
                else:
                    break
            seconds, status = time.monotonic() - start, launcher.poll()
        finally:
            launcher.terminate()  # lets it remove its files
            with contextlib.suppress(subprocess.TimeoutExpired):
                launcher.wait(1)
            launcher.kill()
            kill_marked(mark)
        if select.select([pipe], [], [], 0)[0]:
            output += os.read(pipe, 1 << 16).replace(b"\0", b"")
    failure = "hung" if status is None else "crashed" if status != 0 else None
    return Ending(output, seconds, failure)
