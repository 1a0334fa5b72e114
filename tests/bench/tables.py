"""Prints runs as Markdown: each run's medians and ratios, then the verdicts over all of them."""

from collections.abc import Iterable, Sequence

from results import OURS, TRACED, Figure, Run, bytes_text, gigabytes_per_second
from targets import (
    BANDWIDTHS,
    MOST_MICROSECONDS_A_COPY,
    MOST_TRACING_RATIO,
    TARGETS,
    Target,
    best_peer,
    is_met,
    is_tracing_met,
    ratio_of,
    target_of,
    tracing_cost,
)

TITLES = {
    "latency": "latency, µs",
    "mps-latency": "latency under MPS, µs",
    "one-way": "one-way, GB/s",
    "two-way": "two-way, GB/s",
    "allreduce": "allreduce, µs",
    "faces": "faces, µs",
    "jacobi": "Jacobi, whole run, ms",
    "jacobi-loop": "Jacobi, iterations, ms",
}
VERDICTS = {True: "met", False: "MISSED", None: ""}


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def size_text(figure: Figure) -> str:
    if figure.measure == "faces":
        return f"{figure.size}³"
    return (
        f"{figure.size} ranks" if figure.measure.startswith("jacobi") else bytes_text(figure.size)
    )


def shown(figure: Figure, microseconds: float) -> float:
    """In the unit of the measure's title."""
    if figure.measure in BANDWIDTHS:
        return gigabytes_per_second(figure.size, microseconds)
    return microseconds / 1000 if figure.measure.startswith("jacobi") else microseconds


def cell(run: Run, figure: Figure, contender: str) -> str:
    samples = run.samples(figure, contender)
    if samples.median is None:
        return samples.failure or ""
    remark = f" (once {samples.failure})" if samples.failure else ""
    return number(shown(figure, samples.median)) + remark


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (heads, ["---"] * len(heads), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def peer_row(run: Run, figure: Figure, contenders: list[str], extras: list[str]) -> list[str]:
    best, target = best_peer(run, figure), target_of(figure)
    ratios = [ratio_of(run, figure, contender) for contender in (*extras, OURS)]
    return [
        TITLES[figure.measure],
        size_text(figure),
        *(cell(run, figure, contender) for contender in contenders),
        best[1] if best else "",
        *("" if ratio is None else f"{ratio:.3f}" for ratio in ratios),
        str(target or ""),
        VERDICTS[is_met(run, figure)],
    ]


def tracing_row(run: Run, figure: Figure) -> list[str]:
    cost = tracing_cost(run, figure)
    return [
        TITLES[figure.measure],
        size_text(figure),
        cell(run, figure, OURS),
        cell(run, figure, TRACED),
        *((f"{cost[0]:.3f}", f"{cost[1]:.2f}") if cost else ("", "")),
        VERDICTS[is_tracing_met(run, figure)],
    ]


def print_run(run: Run) -> None:
    print("; ".join(f"{name}: {value}" for name, value in run.about.items()), end="\n\n")
    figures = sorted(run.figures, key=lambda f: (list(TITLES).index(f.measure), f.size))
    contenders = [name for name in run.commands if name != TRACED]
    extras = [name for name in contenders if name not in (OURS, *run.peers)]
    ratios = [*(f"ratio of {name}" for name in extras), "ratio"]
    print_table(
        ["measure", "size", *contenders, "best peer", *ratios, "target", "verdict"],
        (peer_row(run, figure, contenders, extras) for figure in figures),
    )
    if TRACED in run.commands:
        print_table(
            ["measure", "size", "off", "trace", "ratio of times", "µs added a copy", "verdict"],
            (tracing_row(run, figure) for figure in figures),
        )


def overall(verdicts: Sequence[tuple[Figure, bool | None]], lacking: str) -> str:
    """One miss in any run decides. A figure that no run could judge is named."""
    judged = {figure for figure, verdict in verdicts if verdict is not None}
    if not judged:
        return lacking if verdicts else "not measured"
    missed = {figure for figure, verdict in verdicts if verdict is False}
    if missed:
        return f"MISSED at {len(missed)} of {len(judged)}"
    unjudged = sorted({figure for figure, _ in verdicts} - judged)
    remark = f"; {lacking} at {', '.join(map(size_text, unjudged))}" if unjudged else ""
    return f"met at {len(judged)} of {len(judged)}{remark}"


def target_row(runs: Sequence[Run], target: Target) -> list[str]:
    cases = [(run, f) for run in runs for f in run.figures if target_of(f) == target]
    ratios = [(ratio, f) for run, f in cases if (ratio := ratio_of(run, f)) is not None]
    worst = (min if target.measure in BANDWIDTHS else max)(ratios, default=None)
    return [
        target.title,
        str(target),
        f"{worst[0]:.3f} at {size_text(worst[1])}" if worst else "",
        overall([(f, is_met(run, f)) for run, f in cases], "no peer"),
    ]


def tracing_target_row(runs: Sequence[Run]) -> list[str]:
    cases = [
        (run, f) for run in runs if TRACED in run.commands for f in run.figures if target_of(f)
    ]
    # Either allowance will do, so the worst figure is the one furthest beyond the kinder of them.
    costs = [
        (min((cost[0] - 1) / (MOST_TRACING_RATIO - 1), cost[1] / MOST_MICROSECONDS_A_COPY), cost, f)
        for run, f in cases
        if (cost := tracing_cost(run, f))
    ]
    worst = ""
    if costs:
        _, (ratio, added), figure = max(costs)
        worst = f"{ratio:.3f}, {added:.2f} µs a copy, at {figure.measure} {size_text(figure)}"
    return [
        "`--record trace` against `off`",
        f"at most {MOST_TRACING_RATIO}, or {MOST_MICROSECONDS_A_COPY:g} µs a copy",
        worst,
        overall([(f, is_tracing_met(run, f)) for run, f in cases], "no figure"),
    ]


def print_runs(runs: Sequence[Run]) -> None:
    for run in runs:
        print_run(run)
    # Also those at sizes with no target, which the verdicts below leave out.
    for run in runs:
        for figure in run.figures:
            for name in (OURS, TRACED):
                if failure := run.samples(figure, name).failure:
                    print(f"FAILED: {name}, {figure.measure} {size_text(figure)}: {failure}\n")
    rows = [*(target_row(runs, target) for target in TARGETS), tracing_target_row(runs)]
    print_table(["measure", "target", "worst ratio", "verdict"], rows)
