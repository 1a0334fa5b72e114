"""Runs the job in recording/, which drives the recorder without an MPI, and reads what it left."""

import csv
import fcntl
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, SANITIZER, Build, Word
from traces import Record, events, otf2_print, properties

JOURNAL = "traces.journal"
GAPS = ("PARTIAL", "CAPPED", "PAUSED", "FILTERED")


@dataclass
class Rehearsal:
    """Keyword arguments are settings, as in `record="summary"`, or variables if in capitals."""

    build: Build
    folder: Path

    @property
    def trace(self) -> Path:
        return self.folder / "the trace"

    @property
    def program(self) -> Path:
        return self.build.path / "tests/recording/rehearsal"

    def variables(self, **settings: Word) -> dict[str, str]:
        given: dict[str, Word] = {"output": self.trace}
        return {
            name if name.isupper() else f"MPIFERRY_{name.upper()}": str(value)
            for name, value in (given | settings).items()
            if value != ""
        }

    def file_system(self, **traits: Word) -> dict[str, Word]:
        """Settings for one of the file systems of recording/preload/file_system.c."""
        library = self.program.with_name("libfile_system.so")
        return {"LD_PRELOAD": f"{SANITIZER} {library}".strip(), **traits}

    def attempt(
        self, ranks: int, *scene: Word, under: Sequence[Word] = (), **settings: Word
    ) -> subprocess.CompletedProcess[str]:
        command = [*under, self.program, ranks, *scene]
        return self.build.run(*command, env=self.variables(**settings), cwd=self.folder)

    def run(self, ranks: int, *scene: Word, **settings: Word) -> str:
        """The job must succeed and have nothing to warn of. Returns its output."""
        done = self.attempt(ranks, *scene, under=(), **settings)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    @contextmanager
    def waiting(
        self, ranks: int, *scene: Word, **settings: Word
    ) -> Iterator[subprocess.Popen[str]]:
        """A job whose ranks have all said that they wait. Whatever is left of it is killed."""
        with subprocess.Popen(
            [str(word) for word in (self.program, ranks, *scene)],
            env={**self.build.environment(), **self.variables(**settings)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as job:
            assert job.stdout is not None
            try:
                assert [job.stdout.readline() for _ in range(ranks)] == ["waiting\n"] * ranks
                yield job
            finally:
                if job.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(job.pid, signal.SIGKILL)
                    job.stdout.read()  # ends when the last rank has

    def leave_dead_job(self, ranks: int, messages: int, **settings: Word) -> None:
        with self.waiting(ranks, "hangs", messages, **settings):
            pass
        # A dying rank may close its output before it lets go of the folder.
        folder = os.open(self.trace, os.O_RDONLY)
        fcntl.flock(folder, fcntl.LOCK_EX)
        os.close(folder)

    def recover(self, *more: Word) -> subprocess.CompletedProcess[str]:
        return self.build.mpiferry("recover", self.trace, *more)


def sent_tags(trace: Path, rank: int = 0) -> list[int]:
    printed = otf2_print(trace, "-Werror", "-L", str(rank))
    return [int(tag) for tag in re.findall(r"^MPI_SEND .* Tag: (\d+)", printed, re.MULTILINE)]


def site(source: str, name: str) -> str:
    """FILE:LINE of the line that a comment marks, in a file under tests/."""
    path = ROOT / "tests" / source
    lines = path.read_text().splitlines()
    (number,) = [i + 1 for i, line in enumerate(lines) if re.search(rf"site: {name}\b", line)]
    return f"{path.name}:{number}"


def gaps(folder: Path) -> set[str]:
    found = properties(folder)
    return {gap for gap in GAPS if found.get(f"MPIFERRY::{gap}") == "true"}


def calls(folder: Path, name: str, kind: str = "ENTER") -> list[Record]:
    return [event for event in events(folder, kind) if event["Region"] == name]


def regions(folder: Path, location: int = 0) -> list[str]:
    return [event["Region"] for event in events(folder, "ENTER") if event.location == location]


def outline(folder: Path, location: int = 0) -> str:
    """A location's regions and the records inside them, as in `Send(SEND) Barrier()`."""
    words = []
    for event in events(folder):
        if event.location == location:
            marks = {"ENTER": f"{event.fields.get('Region')}(", "LEAVE": ")"}
            words.append(marks.get(event.kind, event.kind).removeprefix("MPI_"))
    return " ".join(words).replace("( ", "(").replace(" )", ")")


def summary_rows(folder: Path) -> list[dict[str, str]]:
    lines = (folder / "summary.tsv").read_text().splitlines()
    assert lines[0] == "# mpiferry summary 1"
    rows = [line for line in lines if not line.startswith("#")]
    return list(csv.DictReader(rows, delimiter="\t", quoting=csv.QUOTE_NONE))


def total(rows: list[dict[str, str]], call: str, column: str = "calls") -> int:
    return sum(int(row[column]) for row in rows if row["call"] == call)


def contents(folder: Path) -> dict[Path, bytes]:
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
