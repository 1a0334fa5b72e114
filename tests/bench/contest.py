"""Runs one contender's jobs, and enters what they gave into the run."""

import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import mps
from results import WRONG, Figure, Run
from tables import number, shown, size_text
from targets import JACOBI_ITERATIONS
from watching import FIGURE, Ending, watch

JACOBI_LINE = re.compile(rb"iterations in ([\d.]+) s, error \S+: (correct|WRONG)")
# Each failure costs a new start or a time limit, so a measure is given up after this many.
MOST_FAILURES = 2
BAD_END = "failed at its end"


@dataclass(frozen=True)
class Contender:
    name: str
    mpi: str
    launcher: Sequence[str]
    layer: Sequence[str] = ()  # the words between the launcher's and the program's

    def program(self, build: Path, name: str) -> Path:
        return build / ("examples" if name == "jacobi" else "bench") / self.mpi / name


def printed_as(figure: Figure) -> tuple[bytes, bytes]:
    size = 6 * 8 * figure.size**2 if figure.measure == "faces" else figure.size
    return figure.measure.removeprefix("mps-").encode(), b"%d" % size


def outcomes_in(output: bytes, figures: Sequence[Figure]) -> dict[Figure, float | str]:
    printed: dict[tuple[bytes, bytes], float | str] = {
        (name, size): float(time) if word == b"time" else WRONG
        for word, name, size, time in FIGURE.findall(output)
    }
    return {f: printed[printed_as(f)] for f in figures if printed_as(f) in printed}


@dataclass
class Contest:
    run: Run
    build: Path
    options: Sequence[str]  # of `exchange`
    patience: float
    mps_variables: Mapping[str, str] = field(default_factory=dict)

    def launch(self, contender: Contender, ranks: int, program: str, *words: str) -> Ending:
        path = str(contender.program(self.build, program))
        command = [*contender.launcher, "-n", str(ranks), *contender.layer, path, *words]
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            variables = {**self.mps_variables, "MPIFERRY_OUTPUT": f"{folder}/trace"}
            ending = watch(command, variables, self.patience)
        print(f"{contender.name}: {program} on {ranks} ranks, {ending.seconds:.1f} s", flush=True)
        if ending.failure:
            lines = FIGURE.sub(b"", ending.output).decode(errors="replace").splitlines()
            for line in [line for line in lines if line.strip()][:6]:
                print(f"  > {line[:200]}")
        return ending

    def enter(self, contender: Contender, outcomes: Mapping[Figure, float | str]) -> None:
        lines: dict[str, list[str]] = {}
        for figure, outcome in outcomes.items():
            self.run.add(figure, contender.name, outcome)
            value = outcome if isinstance(outcome, str) else number(shown(figure, outcome))
            lines.setdefault(figure.measure, []).append(f"{size_text(figure)}: {value}")
        for measure, values in lines.items():
            print(f"  {measure}  {', '.join(values)}", flush=True)

    def is_open(self, contender: Contender, figure: Figure) -> bool:
        """What has failed once is not tried in later repeats."""
        return self.run.samples(figure, contender.name).failure in (None, BAD_END)

    def exchange(self, contender: Contender, figures: Sequence[Figure]) -> None:
        """All in one job. If that dies, another starts after the figure that it died on."""
        left = [figure for figure in figures if self.is_open(contender, figure)]
        failures: Counter[str] = Counter()
        while left:
            tasks = [f"{figure.measure.removeprefix('mps-')}:{figure.size}" for figure in left]
            ending = self.launch(contender, 2, "exchange", *self.options, *tasks)
            outcomes = outcomes_in(ending.output, left)
            if outcomes and self.mps_variables and not mps.has_served(self.mps_variables):
                outcomes = dict.fromkeys(left, "no MPS")
            self.enter(contender, outcomes)
            last = left[-1]
            left = [figure for figure in left if figure not in outcomes]
            if left:
                culprit = left.pop(0)
                self.enter(contender, {culprit: ending.failure or "no output"})
                failures[culprit.measure] += 1
                given_up = [f for f in left if failures[f.measure] >= MOST_FAILURES]
                self.enter(contender, dict.fromkeys(given_up, "given up"))
                left = [figure for figure in left if figure not in given_up]
            elif ending.failure and WRONG not in outcomes.values():
                self.enter(contender, {last: BAD_END})

    def jacobi(self, contender: Contender, ranks: int) -> None:
        whole, loop = Figure("jacobi", ranks), Figure("jacobi-loop", ranks)
        if not self.is_open(contender, whole):
            return
        ending = self.launch(contender, ranks, "jacobi", "--iterations", str(JACOBI_ITERATIONS))
        line = JACOBI_LINE.search(ending.output)
        if line and line[2] == b"WRONG":
            self.enter(contender, {whole: WRONG, loop: WRONG})
        elif line and not ending.failure:
            self.enter(contender, {whole: 1e6 * ending.seconds, loop: 1e6 * float(line[1])})
        else:
            self.enter(contender, dict.fromkeys((whole, loop), ending.failure or "no output"))
