#!/usr/bin/env python3
"""Measures what the layer adds to the cheapest calls, and what recording costs in time, memory and
disk. On request it compares that with EZTrace."""

import argparse
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from launching import built_program, common_parser, output_of, parse, under_mpiferry

BARE = "no layer"
WITH_GPU = "off, after GPU messages"
PEER = "EZTrace"
MEBIBYTE = 2**20
# As calls.c with --alone=1.
IN_PYTHON = """
import sys, time
from mpi4py import MPI
world, out, received = MPI.COMM_WORLD, bytearray(8), bytearray(8)
rank = world.rank
start = time.thread_time()
for _ in range(int(sys.argv[1]) // 3 if rank == 0 else 0):
    MPI.Request.Waitall([world.Irecv(received, rank), world.Isend(out, rank)])
if rank == 0:
    print(time.thread_time() - start)
world.Barrier()
"""


class Figures(NamedTuple):
    whole_run: float  # seconds by the wall clock
    size: float  # of the result
    calls: float  # CPU seconds
    finalize: float = 0  # these two from C only
    kibibytes: float = 0


def read_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, ranks="1 or 2")
    add = parser.add_argument
    add("--folder", type=Path, help="where the traces go for a moment (the temporary folder)")
    add("--eztrace", metavar="COMMAND", help="also run this EZTrace, and print ratios to it")
    add("--calls", type=int, default=10**7, help="(10 million)")
    add("--ranks", type=int, default=1, help="of which only the first makes the calls (1)")
    add("--language", choices=("c", "fortran", "python"), default="c", help="(c)")
    add("--python", default=sys.executable, help="an interpreter with mpi4py (this one)")
    add("--gpu", action="store_true", help="also run C after GPU messages, which needs a driver")
    arguments = parse(parser)
    if min(arguments.calls, arguments.ranks) < 1:
        parser.error("--calls and --ranks must be at least 1")
    if arguments.gpu and arguments.language != "c":
        parser.error("--gpu is for --language c")
    return arguments


def program_of(arguments: argparse.Namespace, mode: str) -> list[str]:
    if arguments.language == "python":
        return [arguments.python, "-c", IN_PYTHON, str(arguments.calls)]
    name = "calls" if arguments.language == "c" else "calls_in_fortran"
    program = built_program(arguments.build, arguments.mpi, name, needs_cuda=False)
    if arguments.language == "fortran":
        return [program, str(arguments.calls)]
    return [program, f"--calls={arguments.calls}", "--alone=1", f"--gpu={int(mode == WITH_GPU)}"]


def run(arguments: argparse.Namespace, mode: str) -> Figures:
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        command = [*shlex.split(arguments.launcher), "-n", str(arguments.ranks)]
        if mode == PEER:
            command += [*shlex.split(arguments.eztrace), "-t", arguments.mpi, "-o", folder]
        elif mode != BARE:
            flags = [f"--record={mode.split(',')[0]}", f"--output={folder}", "--trace-limit=0"]
            command += under_mpiferry(arguments.build, f"--mpi={arguments.mpi}", *flags)
        start = time.monotonic()
        output = output_of(command + program_of(arguments, mode))
        seconds = time.monotonic() - start
        size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    return Figures(seconds, size, *map(float, output.split()))


def print_ratios(figures: dict[str, Figures]) -> None:
    def row(measure: str, ours: float, theirs: float, target: float) -> None:
        verdict = "met" if ours <= target * theirs else "MISSED"
        print(f"| {measure} | {ours / theirs:.2f} | {target} {verdict} |")

    bare = figures[BARE]
    print("\n| measure | ratio | target |\n| --- | ---: | --- |")
    for mode, target in (("off", 1.1), (WITH_GPU, 1.4)):
        if mode in figures:
            row(f"a call with `--record` {mode}, to none", figures[mode].calls, bare.calls, target)
    if PEER not in figures:
        return
    peer, trace = figures[PEER], figures["trace"]
    for mode, target in (("trace", 0.33), ("summary", 0.2)):
        added = figures[mode].calls - bare.calls
        row(f"added to a call by a {mode}, to EZTrace's", added, peer.calls - bare.calls, target)
    added = trace.whole_run - bare.whole_run
    row("added to the whole run, to EZTrace's", added, peer.whole_run - bare.whole_run, 0.6)
    row("size of the trace, to EZTrace's", trace.size, peer.size, 1.1)


def main() -> None:
    arguments = read_arguments()
    modes = [BARE, "off", *[WITH_GPU] * arguments.gpu, "summary", "trace"]
    modes += [PEER] if arguments.eztrace else []
    rounds = [[run(arguments, mode) for mode in modes] for _ in range(arguments.repeats)]
    print("| `--record` | ns a call | whole run, s | `MPI_Finalize`, s | peak MiB | result, MiB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    figures = {}
    for mode, *runs in zip(modes, *rounds, strict=True):
        own = figures[mode] = Figures._make(statistics.median(f) for f in zip(*runs, strict=True))
        print(
            f"| {mode} | {own.calls / arguments.calls * 1e9:.1f} | {own.whole_run:.2f} "
            f"| {own.finalize:.2f} | {own.kibibytes / 1024:.1f} | {own.size / MEBIBYTE:.0f} |"
        )
    print_ratios(figures)


if __name__ == "__main__":
    main()
