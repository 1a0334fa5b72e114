#!/usr/bin/env python3
"""Sets the time and the memory of `mpiferry report` against `otf2-print --silent`."""

import argparse
import itertools
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from launching import built_program, common_parser, output_of, parse, under_mpiferry

PRINTER = "`otf2-print --silent`"
EVENTS_PER_CALL = 10 / 3  # Irecv, Isend and Waitall make ten


def read_arguments() -> argparse.Namespace:
    parser = common_parser(__doc__, ranks=1)
    add = parser.add_argument
    add("--folder", type=Path, help="where the traces go for a moment (the temporary folder)")
    add("--events", type=int, nargs="+", default=[10**6, 10**7], help="(1 and 10 million)")
    add("--ranks", type=int, nargs="+", default=[1], help="which share those events (1)")
    add("--made-up", type=int, nargs="+", default=[], help="ranks of made-up halo exchanges")
    add("--trace", type=Path, nargs="+", default=[], help="also measure these anchor files")
    return parse(parser)


def cost_of(command: list[str]) -> tuple[float, float, float]:
    """Elapsed seconds, CPU seconds and peak MiB."""
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(arguments: argparse.Namespace, anchor: Path) -> None:
    folder = tempfile.TemporaryDirectory(dir=arguments.folder)
    page = Path(folder.name, "page.html")
    report = [str(arguments.build / "bin/mpiferry"), "report", str(anchor)]
    facts = json.loads(output_of([*report, "--json"]))
    commands = {
        PRINTER: ["otf2-print", "--silent", str(anchor)],
        "`check`": [report[0], "check", str(anchor)],
        "`report`": report,
        "`report --history-limit 0`": [*report, "--history-limit=0"],
        "`report --html`": [*report, "--html", str(page)],
    }
    rounds = [[cost_of(command) for command in commands.values()] for _ in range(arguments.repeats)]
    seconds: dict[str, float] = {}
    for name, *runs in zip(commands, *rounds, strict=True):
        seconds[name], cpu, memory = (statistics.median(each) for each in zip(*runs, strict=True))
        size = f"{page.stat().st_size / 1e6:.1f}" if "html" in name else ""
        print(
            f"| {facts['job']['ranks']} | {facts['source']['events']:,} | {name} "
            f"| {seconds[name]:.2f} | {seconds[name] / seconds[PRINTER]:.2f} | {cpu:.2f} "
            f"| {memory:.0f} | {size} |"
        )
    folder.cleanup()


def main() -> None:
    arguments = read_arguments()
    program = built_program(arguments.build, arguments.mpi, "calls", needs_cuda=False)
    print(
        "| ranks | events | command | elapsed, s | ratio | CPU, s | peak memory, MiB | page, MB |"
    )
    print("| ---: | ---: | --- | ---: | ---: | ---: | ---: | ---: |")
    for ranks, events in itertools.product(arguments.ranks, arguments.events):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            command = [*shlex.split(arguments.launcher), "-n", str(ranks)]
            command += under_mpiferry(arguments.build, f"--output={folder}")
            output_of([*command, program, f"--calls={round(events / ranks / EVENTS_PER_CALL)}"])
            measure(arguments, Path(folder, "traces.otf2"))
    for ranks, events in itertools.product(arguments.made_up, arguments.events):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            output_of([str(arguments.build / "bench/halo_trace"), folder, str(ranks), str(events)])
            measure(arguments, Path(folder, "traces.otf2"))
    for anchor in arguments.trace:
        measure(arguments, anchor)


if __name__ == "__main__":
    main()
