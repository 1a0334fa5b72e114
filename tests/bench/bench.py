#!/usr/bin/env python3
"""Runs mpiferry and CUDA-aware MPIs in turn, and prints medians, ratios and verdicts."""

import argparse
import datetime
import re
import resource
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import mps
from contest import Contender, Contest
from launching import MPIS, ROOT, parse, under_mpiferry
from plot import svg_of
from results import KIB, MIB, OURS, TRACED, Figure, Run, load
from tables import print_runs

SIZED = ("latency", "one-way", "two-way", "allreduce")
MEASURES = (*SIZED, "faces", "jacobi", "trace")
SIZES = (8, 512, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB)
LARGEST = 64 * MIB
IN_FLIGHT = 64


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a number from 1 up")
    return int(text)


def numbers(text: str) -> list[int]:
    return sorted({positive(word) for word in text.split(",")})


def sizes(text: str) -> list[int]:
    found = set()
    for word in text.split(","):
        parts = re.fullmatch(r"(\d+)([KM]?)", word)
        size = int(parts[1]) * {"": 1, "K": KIB, "M": MIB}[parts[2]] if parts else 0
        if not 0 < size <= LARGEST or size % 4:
            raise argparse.ArgumentTypeError(f"{word} is not a multiple of 4 from 4 to 64M")
        found.add(size)
    return sorted(found)


def measures(text: str) -> list[str]:
    for word in text.split(","):
        if word not in (*MEASURES, "mps-latency"):
            raise argparse.ArgumentTypeError(f"there is no measure {word}")
    return text.split(",")


def entries(text: str) -> list[list[str]]:
    return [shlex.split(entry) for entry in text.split(";") if entry.strip()]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--launcher", default="mpiexec.mpich", help="of mpiferry's jobs (mpiexec.mpich)")
    add("--mpi", choices=MPIS, default="mpich", help="that launcher's ABI (mpich)")
    add("--build", type=Path, default=ROOT / "build", help="the folder that `make checks` filled")
    for name, form, what in (
        ("--peer", "'NAME ABI LAUNCHER...'", "a CUDA-aware MPI, which runs without mpiferry"),
        ("--extra", "'NAME FLAG...'", "mpiferry with more flags, shown but not judged"),
    ):
        words = f"{what}; repeat it, or put ; between several"
        add(name, type=entries, action="extend", default=[], metavar=form, help=words)
    add("--measures", type=measures, default=MEASURES, help=f"of {','.join(MEASURES)},mps-latency")
    add("--mps", action="store_true", help="add mps-latency, which starts a private MPS daemon")
    add("--sizes", type=sizes, help="(8,512,4K,16K,64K,256K,1M,4M, and 64M for latency)")
    add("--edge", type=positive, default=256, help="of the cube of faces, in cells (256)")
    add("--jacobi-ranks", type=numbers, default=[2, 4], help="(2,4)")
    add("--milliseconds", type=int, default=20, help="for each figure in a job (20)")
    add("--warm-up", type=positive, default=10, help="steps before each figure (10)")
    add("--repeats", type=int, default=3, help="jobs for each figure (3)")
    add("--time-limit", type=positive, default=15, help="seconds for one figure (15)")
    add("--save", type=Path, metavar="JSON", help="the raw figures, rewritten after each turn")
    add("--plot", type=Path, metavar="SVG", help="latency, two-way bandwidth and allreduce")
    add("--load", type=Path, nargs="+", metavar="JSON", help="run nothing, and show these runs")
    arguments = parse(parser)
    if any(len(words) < 3 or words[1] not in MPIS for words in arguments.peer):
        parser.error(f"a peer is a name, {' or '.join(MPIS)}, and the words of its launcher")
    names = [OURS, TRACED, *(words[0] for words in arguments.peer + arguments.extra)]
    if len(set(names)) < len(names):
        parser.error(f"names must differ from each other, and from {OURS} and {TRACED}")
    if arguments.milliseconds < 0:
        parser.error("--milliseconds must not be negative")
    if set(arguments.measures) == {"trace"} and not arguments.mps:
        parser.error("trace repeats the other measures with a trace, so name one of those too")
    for path in (arguments.save, arguments.plot):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    arguments.mps |= "mps-latency" in arguments.measures
    return arguments


def contenders_of(arguments: argparse.Namespace) -> list[Contender]:
    def ours(name: str, *flags: str) -> Contender:
        layer = under_mpiferry(arguments.build, "--stage=always", *flags)
        return Contender(name, arguments.mpi, shlex.split(arguments.launcher), layer)

    return [
        ours(OURS, "--record=off"),
        *([ours(TRACED, "--record=trace")] if "trace" in arguments.measures else []),
        *(ours(name, "--record=off", *flags) for name, *flags in arguments.extra),
        *(Contender(name, mpi, launcher) for name, mpi, *launcher in arguments.peer),
    ]


def check_needs(arguments: argparse.Namespace, contenders: Sequence[Contender]) -> None:
    """Before any time on the GPU is spent."""
    commands = [words[0] for c in contenders for words in (c.launcher or [""], c.layer) if words]
    programs = ["exchange", *(["jacobi"] if "jacobi" in arguments.measures else [])]
    commands += [str(c.program(arguments.build, name)) for c in contenders for name in programs]
    for command in commands + ([mps.CONTROL] if arguments.mps else []):
        if shutil.which(command) is None:
            built = command.startswith(str(arguments.build))
            sys.exit(f"there is no {command}{'; run `make checks` with CUDA' if built else ''}")


def about(arguments: argparse.Namespace) -> dict[str, str]:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        lines = subprocess.check_output(query, text=True, timeout=30).strip().splitlines()
        name, driver = lines[0].rsplit(", ", 1)
        gpu = f"{len(lines)} × {name}"
    except (OSError, subprocess.SubprocessError, IndexError, ValueError):
        gpu = driver = "unknown"
    options = {name: str(vars(arguments)[name]) for name in ("repeats", "milliseconds", "warm_up")}
    return {"GPU": gpu, "driver": driver, "date": str(datetime.date.today()), **options}


def figures_of(arguments: argparse.Namespace) -> list[Figure]:
    figures = [
        Figure(measure, size)
        for measure in SIZED
        if measure in arguments.measures
        for size in arguments.sizes or ((*SIZES, LARGEST) if measure == "latency" else SIZES)
    ]
    return figures + ([Figure("faces", arguments.edge)] if "faces" in arguments.measures else [])


def measure(arguments: argparse.Namespace) -> Run:
    contenders = contenders_of(arguments)
    check_needs(arguments, contenders)
    commands = {c.name: shlex.join([*c.launcher, *c.layer]) for c in contenders}
    run = Run(about(arguments), commands, [words[0] for words in arguments.peer])
    options = [f"--milliseconds={arguments.milliseconds}", f"--warm-up={arguments.warm_up}"]
    options.append(f"--in-flight={IN_FLIGHT}")
    contest = Contest(run, arguments.build, options, arguments.time_limit)

    def take_turns(figures: Sequence[Figure], jacobi_ranks: Sequence[int]) -> None:
        for contender in contenders * arguments.repeats:
            try:
                contest.exchange(contender, figures)
                for ranks in jacobi_ranks:
                    contest.jacobi(contender, ranks)
            finally:
                if arguments.save:
                    run.save(arguments.save)

    has_jacobi = "jacobi" in arguments.measures
    take_turns(figures_of(arguments), arguments.jacobi_ranks if has_jacobi else [])
    # Last, so that no other figure is taken while an MPS server holds the GPU.
    if arguments.mps:
        try:
            with mps.daemon() as contest.mps_variables:
                take_turns([Figure("mps-latency", size) for size in arguments.sizes or SIZES], [])
        except subprocess.SubprocessError as error:
            print(f"MPS failed: {error}", file=sys.stderr)
    print()
    return run


def loaded(path: Path) -> Run:
    try:
        return load(path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} is not a saved run: {error!r}")


def main() -> None:
    arguments = read_arguments()
    # Unwinds, so that the job and the daemon are stopped and the figures saved.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a CUDA process's core takes long to write
    runs = [loaded(path) for path in arguments.load] if arguments.load else [measure(arguments)]
    print_runs(runs)
    if arguments.plot:
        arguments.plot.write_text(svg_of(runs), encoding="utf-8")


if __name__ == "__main__":
    main()
