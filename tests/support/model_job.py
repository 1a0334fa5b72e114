"""A job that runs on paper, under any costs, for checking what the report predicts."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from report_scene import Scene

LARGE = 1 << 20
FINALIZE_LINE = 99


@dataclass
class Step:
    """One operation of the job. The first of its ranks is the sender, or the root."""

    kind: str  # small, large, barrier or bcast
    line: int
    ranks: list[int]
    work: list[int]  # of each of them, before it
    cost: int


@dataclass
class Call:
    line: int
    previous_end: int
    start: int
    end: int
    until: int  # the end of its wait, or its start
    source: int  # the rank that ended the wait
    passed: float = 0


@dataclass
class Run:
    calls: list[list[Call]]
    # In the order of the job's steps: the waiting rank, its call, and the previous synchronisation.
    waits: list[tuple[int, Call, int]] = field(default_factory=list)

    @property
    def length(self) -> int:
        return max(own[-1].end for own in self.calls)


def draw_steps(seed: int, ranks: int, count: int) -> list[Step]:
    """The last rank takes part rarely, so that its delays reach far back."""
    rng = random.Random(seed)
    steps = []
    for _ in range(count):
        is_rare = rng.random() < 0.01
        kind = rng.choice(["small", "large", *(["barrier", "bcast"] if is_rare else [])])
        size = 2 if kind in ("small", "large") else ranks
        members = rng.sample(range(ranks if is_rare else ranks - 1), size)
        work = [rng.randrange(1, 10**7 if rank == ranks - 1 else 10**5) for rank in members]
        line = 10 * ["small", "large", "barrier", "bcast"].index(kind) + 2 * rng.randrange(1, 4)
        steps.append(Step(kind, line, members, work, rng.randrange(1, 10**4)))
    return steps


def needed_by(step: Step, position: int) -> list[int]:
    if step.kind in ("large", "barrier"):
        return list(range(len(step.ranks)))
    return [0, position]


def run(steps: list[Step], ranks: int, cost_of: Callable[[Step], int]) -> Run:
    result = Run([[] for _ in range(ranks)])
    clocks = [0] * ranks
    synchronised: dict[frozenset[int], int] = defaultdict(int)
    barrier = 0
    for step in steps:
        starts = [clocks[rank] + work for rank, work in zip(step.ranks, step.work, strict=True)]
        for position, rank in enumerate(step.ranks):
            until, source = max((starts[i], step.ranks[i]) for i in needed_by(step, position))
            line = step.line + (step.kind in ("small", "large") and position == 1)
            # A small send is over at once, so that it never seems to wait.
            cost = 0 if (step.kind, position) == ("small", 0) else cost_of(step)
            call = Call(line, clocks[rank], starts[position], until + cost, until, source)
            result.calls[rank].append(call)
            clocks[rank] = call.end
            if until > call.start:
                pair = frozenset((rank, source))
                result.waits.append((rank, call, max(synchronised[pair], barrier)))
                synchronised[pair] = until
        barrier = max(starts) if step.kind == "barrier" else barrier
    for rank, end in enumerate(clocks):
        result.calls[rank].append(Call(FINALIZE_LINE, end, end, end, end, rank))
    return result


def write_trace(steps: list[Step], result: Run, folder: Path) -> Path:
    scene = Scene(folder, len(result.calls))
    calls = [iter(own) for own in result.calls]
    for rank in range(len(calls)):
        scene.call(rank, "MPI_Init", -50 - rank, 0, 1)
    for step in steps:
        own = {rank: next(calls[rank]) for rank in step.ranks}
        if step.kind in ("barrier", "bcast"):
            times = [(own[rank].start, own[rank].end) for rank in sorted(own)]
            root = [step.ranks[0]] if step.kind == "bcast" else []
            scene.collective(step.kind.capitalize(), times, step.line, *root)
            continue
        size = LARGE if step.kind == "large" else 8
        (sender, send), (receiver, receive) = own.items()
        scene.send(sender, receiver, send.start, send.end, send.line, size)
        scene.receive(receiver, sender, receive.start, receive.end, receive.line, size)
    for rank, rest in enumerate(calls):
        last = next(rest)
        scene.call(rank, "MPI_Finalize", last.start, result.length + 70, last.line)
    return scene.close()


def delay_costs(result: Run) -> dict[tuple[int, int], float]:
    """By rank and line, straight from the definition."""

    def overlap(start: int, end: int, since: int, until: int) -> int:
        return max(min(end, until) - max(start, since), 0)

    def profile(rank: int, since: int, until: int) -> dict[tuple[int, bool], int]:
        times: dict[tuple[int, bool], int] = defaultdict(int)
        for call in result.calls[rank]:
            times[call.line, False] += overlap(call.previous_end, call.start, since, until)
            times[call.line, True] += overlap(call.until, call.end, since, until)
        return times

    costs: dict[tuple[int, int], float] = defaultdict(float)
    for rank, wait, since in reversed(result.waits):
        late, early = profile(wait.source, since, wait.until), profile(rank, since, wait.start)
        delays = {activity: max(time - early[activity], 0) for activity, time in late.items()}
        held = [
            (c, overlap(c.start, c.until, since, wait.until)) for c in result.calls[wait.source]
        ]
        whole = sum(delays.values()) + sum(time for _, time in held)
        rate = (wait.until - wait.start + wait.passed) / whole
        for (line, _), delay in delays.items():
            costs[wait.source, line] += delay * rate
        for call, time in held:
            call.passed += time * rate
    return {place: cost for place, cost in costs.items() if cost >= 0.5}
