#!/usr/bin/env python3
"""Measures the CPU time that a call site adds to a call from Python."""

import shlex
import sys
import tempfile

from launching import common_parser, output_of, parse, under_mpiferry

DEPTHS = (0, 1, 4)
FUNCTION_LINES = (10, 200, 1000)
# The call is the last line of its function, four frames deep. Prints its nanoseconds.
PROGRAM = """
import sys, time
from mpi4py import MPI
barrier = MPI.COMM_SELF.Barrier
def work(lines):
    space = {"barrier": barrier, "clock": time.thread_time_ns}
    body = "    x = abs(x - 1)\\n" * lines
    body += "    start = clock()\\n    for _ in range(20000): barrier()\\n"
    source = f"def calls(x):\\n{body}    return (clock() - start) / 20000"
    exec(compile(source, "/home/user/projects/simulation/solver/exchange.py", "exec"), space)
    return min(space["calls"](0) for _ in range(15))
def main():
    print(*[work(int(lines)) for lines in sys.argv[1:]])
main()
"""


def main() -> None:
    parser = common_parser(__doc__, ranks=1)
    parser.add_argument("--python", default=sys.executable, help="an interpreter with mpi4py")
    arguments = parse(parser)

    def run(depth: int) -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            flags = [f"--call-sites={depth}", f"--output={folder}", "--convert=later"]
            command = [*shlex.split(arguments.launcher), "-n", "1"]
            command += under_mpiferry(arguments.build, *flags)
            command += [arguments.python, "-c", PROGRAM, *map(str, FUNCTION_LINES)]
            return [*map(float, output_of(command).split())]

    rounds = [{depth: run(depth) for depth in DEPTHS} for _ in range(arguments.repeats)]
    print("| lines in the function | ns a call without sites | added by 1 frame | by 4 frames |")
    print("| ---: | ---: | ---: | ---: |")
    for i, lines in enumerate(FUNCTION_LINES):
        bare, *others = (min(each[depth][i] for each in rounds) for depth in DEPTHS)
        print(f"| {lines:,} | {bare:.0f} |", " | ".join(f"{t - bare:.0f}" for t in others), "|")


if __name__ == "__main__":
    main()
