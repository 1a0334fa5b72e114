#!/usr/bin/env python3
"""Runs each benchmark by hand and through mpiferry in turn, and prints medians and ratios."""

import argparse
import shlex
import statistics
import sys
from collections import defaultdict

from launching import STAGING_ONLY, built_program, common_parser, output_of, parse, under_mpiferry

BENCHMARKS = ("exchange", "faces")
# The most that mpiferry may take, as a multiple of the time by hand.
TARGETS = {"latency": 1.1, "one-way": 1.1, "two-way": 1.1, "faces": 1.3}
BANDWIDTHS = ("one-way", "two-way")


def read_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, ranks=2)
    add = parser.add_argument
    add("--only", choices=BENCHMARKS, help="one benchmark")
    add("--milliseconds", type=int, default=100, help="for each figure in a run (100)")
    add("--largest", type=int, default=4 << 20, help="message of exchange, in bytes (4 MiB)")
    add("--edge", type=int, default=256, help="of the cube of faces, in cells (256)")
    arguments = parse(parser)
    if arguments.largest < 8:
        parser.error("--largest must be at least 8")
    return arguments


def run(arguments: argparse.Namespace, benchmark: str, way: str, *more: str) -> list[list[str]]:
    """The words of each line that one run prints."""
    program = built_program(arguments.build, arguments.mpi, "exchange")
    command = [*shlex.split(arguments.launcher), "-n", "2"]
    if (benchmark, way) != ("exchange", "hand"):
        command += under_mpiferry(arguments.build, *STAGING_ONLY)
    command += [program, f"--way={way}", f"--milliseconds={arguments.milliseconds}", *more]
    if benchmark == "faces":
        command.append(f"faces:{arguments.edge}")
    else:
        sizes = [1 << power for power in range(3, arguments.largest.bit_length())]
        command += [f"{name}:{size}" for size in sizes for name in ("latency", *BANDWIDTHS)]
    output = output_of(command)
    return [line.split() for line in output.splitlines() if line.strip()]


def compare(arguments: argparse.Namespace, benchmark: str) -> None:
    times: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(arguments.repeats):
        for way in ("hand", "layer"):
            for words in run(arguments, benchmark, way):
                if words[0] == "time":
                    times[words[1], int(words[2])][way].append(float(words[3]))
    print("| measure | bytes | by hand, µs | mpiferry, µs | GB/s | ratio | target |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | --- |")
    for (name, size), ways in sorted(times.items()):
        hand, layer = statistics.median(ways["hand"]), statistics.median(ways["layer"])
        rate = f"{size / layer / 1000:.3g}" if name in BANDWIDTHS else ""
        verdict = "met" if layer <= TARGETS[name] * hand else "MISSED"
        print(
            f"| {name} | {size} | {hand:.1f} | {layer:.1f} | {rate} | {layer / hand:.2f} "
            f"| {TARGETS[name]} {verdict} |"
        )
    print(flush=True)


def count_pinning(arguments: argparse.Namespace) -> None:
    lines = run(arguments, "exchange", "layer", "--count-pinning=1")
    during, after = next(map(int, words[1:]) for words in lines if words[0] == "pinned")
    if during == 0:
        sys.exit("CUPTI saw no pinning even during warm-up, so its count says nothing")
    print(f"Pinned allocations by both ranks: {during} during warm-up, {after} after it.")


def main() -> None:
    arguments = read_arguments()
    chosen = [arguments.only] if arguments.only else BENCHMARKS
    for benchmark in chosen:
        compare(arguments, benchmark)
    if "exchange" in chosen:
        count_pinning(arguments)


if __name__ == "__main__":
    main()
