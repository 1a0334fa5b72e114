"""The raw figures of one run of bench.py, and their JSON file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

OURS = "mpiferry"
TRACED = "traced"
WRONG = "wrong data"
KIB = 1 << 10
MIB = 1 << 20


class Figure(NamedTuple):
    measure: str
    size: int  # bytes; for faces the cube's edge, and for Jacobi the ranks


@dataclass
class Samples:
    microseconds: list[float] = field(default_factory=list)
    failure: str | None = None

    @property
    def median(self) -> float | None:
        """Wrong data voids the times. A crash in another repeat does not."""
        if self.failure == WRONG or not self.microseconds:
            return None
        return statistics.median(self.microseconds)


@dataclass
class Run:
    about: dict[str, str]  # the GPU, its driver, the date and the options
    commands: dict[str, str]  # by contender
    peers: list[str]
    figures: dict[Figure, dict[str, Samples]] = field(default_factory=dict)

    def samples(self, figure: Figure, contender: str) -> Samples:
        return self.figures.get(figure, {}).get(contender, Samples())

    def add(self, figure: Figure, contender: str, outcome: float | str) -> None:
        """Takes microseconds, or the name of a failure."""
        samples = self.figures.setdefault(figure, {}).setdefault(contender, Samples())
        if isinstance(outcome, str):
            samples.failure = outcome
        else:
            samples.microseconds.append(outcome)

    def save(self, path: Path) -> None:
        figures = [
            {**figure._asdict(), "contender": contender, **asdict(samples)}
            for figure, contenders in self.figures.items()
            for contender, samples in contenders.items()
        ]
        path.write_text(json.dumps({**vars(self), "figures": figures}, indent=1) + "\n")


def load(path: Path) -> Run:
    saved = json.loads(path.read_text())
    run = Run(saved["about"], saved["commands"], saved["peers"])
    for entry in saved["figures"]:
        contenders = run.figures.setdefault(Figure(entry["measure"], entry["size"]), {})
        contenders[entry["contender"]] = Samples(entry["microseconds"], entry["failure"])
    return run


def bytes_text(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def gigabytes_per_second(size: int, microseconds: float) -> float:
    return size / microseconds / 1000
