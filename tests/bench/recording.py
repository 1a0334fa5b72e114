#!/usr/bin/env python3
"""Measures what recording costs one rank in CPU time, memory and disk as its calls grow,
and on request compares that with EZTrace."""

import argparse
import shlex
import statistics
import tempfile
import time
from pathlib import Path

from launching import built_program, common_parser, output_of, parse, under_mpiferry

BARE = "no layer"
PEER = "EZTrace"
MEBIBYTE = 2**20
# The most that mpiferry may add, as a multiple of what EZTrace adds.
TARGETS_PER_CALL = {"trace": 0.33, "summary": 0.25, "off": 0.05}
TARGET_WHOLE_RUN = 0.6


def read_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, ranks=1)
    add = parser.add_argument
    add("--folder", type=Path, help="where the traces go for a moment (the temporary folder)")
    add("--eztrace", metavar="COMMAND", help="also run this EZTrace, and print ratios to it")
    add(
        "--calls", type=int, nargs="+", default=[10**6, 3 * 10**6, 10**7], help="(1, 3, 10 million)"
    )
    arguments = parse(parser)
    if min(arguments.calls) < 1:
        parser.error("--calls must be at least 1")
    return arguments


def run(arguments: argparse.Namespace, mode: str, calls: int) -> list[float]:
    """The program's three figures, the job's seconds, and the bytes of the result."""
    program = built_program(arguments.build, arguments.mpi, "calls", needs_cuda=False)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        command = [*shlex.split(arguments.launcher), "-n", "1"]
        if mode == PEER:
            command += [*shlex.split(arguments.eztrace), "-t", arguments.mpi, "-o", folder]
        elif mode != BARE:
            flags = [f"--record={mode}", f"--output={folder}", "--trace-limit=0"]
            command += under_mpiferry(arguments.build, *flags)
        command += [program, f"--calls={calls}"]
        start = time.monotonic()
        output = output_of(command)
        seconds = time.monotonic() - start
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    return [*map(float, output.split()), seconds, size]


def medians(runs: list[list[float]]) -> list[float]:
    return [statistics.median(figure) for figure in zip(*runs, strict=True)]


def print_ratios(figures: dict[str, list[float]], calls: int) -> None:
    def compare(name: str, mode: str, figure: int, target: float) -> None:
        ours, theirs = (figures[who][figure] - figures[BARE][figure] for who in (mode, PEER))
        verdict = "met" if ours <= target * theirs else "MISSED"
        print(
            f"| {name}, `--record {mode}` | {ours / calls * 1e9:.1f} | {theirs / calls * 1e9:.0f} "
            f"| {ours / theirs:.2f} | {target} {verdict} |"
        )

    print("\n| time added to | mpiferry, ns a call | EZTrace, ns a call | ratio | target |")
    print("| --- | ---: | ---: | ---: | --- |")
    for mode, target in TARGETS_PER_CALL.items():
        compare("the calls", mode, 0, target)
    compare("the whole run", "trace", 3, TARGET_WHOLE_RUN)


def main() -> None:
    arguments = read_arguments()
    most = max(arguments.calls)
    rows = [(BARE, most), ("off", most), ("summary", most)]
    rows += [("trace", calls) for calls in sorted(arguments.calls)]
    rows += [(PEER, most)] if arguments.eztrace else []
    rounds = [[run(arguments, *row) for row in rows] for _ in range(arguments.repeats)]
    print("| `--record` | calls | ns a call | `MPI_Finalize`, s | peak memory, MiB | result, MiB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    figures = {}
    for (mode, calls), *runs in zip(rows, *rounds, strict=True):
        figures[mode] = loop, finalize, kibibytes, _, size = medians(runs)
        print(
            f"| {mode} | {calls:,} | {loop / calls * 1e9:.0f} | {finalize:.2f} "
            f"| {kibibytes * 1024 / MEBIBYTE:.1f} | {size / MEBIBYTE:.0f} |"
        )
    if arguments.eztrace:
        print_ratios(figures, most)


if __name__ == "__main__":
    main()
