"""Prints docs/calls.md from the tables of calls. It needs no MPI, so it lists what any may have."""

import textwrap
from collections import defaultdict
from pathlib import Path

from table import Row, forms_of, read_rows

REFRESH = "python3 -B intercept/mpi/calls_page.py >docs/calls.md"
HEAD = f"""# Supported calls

mpiferry intercepts the MPI functions on this page, whether they are called from C or from Fortran.
It also answers `MPIX_Query_cuda_support` and `MPIX_GPU_query_support`. Every other call goes
straight to the MPI, and is neither staged nor recorded.

The headings are the groups that `--record-calls` takes. Each name also stands for its large-count
(`_c`) form, and a persistent collective also stands for the `MPIX_` name that Open MPI 4 gives it.
A build of mpiferry has only the functions that its MPI declares, except for the calls of
[streams](streams.md), which it provides on any MPI.

[Staging](staging.md) and [One-sided calls](one-sided.md) say what happens to GPU buffers, and
[Recording](recording.md#what-is-recorded) what goes into the trace.

This page is made from the tables in `intercept/mpi/` by
`{REFRESH}`."""


def c_name(name: str) -> str:
    return f"`{name}`" if name.startswith("MPIX_") else f"`MPI_{name}`"


def with_its_forms(name: str) -> str:
    """A row of the page's table. The standard gives some calls no persistent form."""
    forms = [c_name(form) for form in forms_of(name) if not form.endswith("_c")]
    persistent = "" if name.startswith(("File_", "Sendrecv", "Mrecv")) else forms[2]
    return f"| {forms[0]} | {forms[1]} | {persistent} |"


def section(group: str, rows: list[Row]) -> str:
    names = [name for row in rows for name in row.names]
    parts = [f"## `{group}`"]
    if in_forms := [with_its_forms(name) for name in names if name.endswith("+")]:
        head = ["| blocking | non-blocking | persistent |", "| --- | --- | --- |"]
        parts.append("\n".join(head + in_forms))
    if single := [c_name(name) for name in names if not name.endswith("+")]:
        parts.append(textwrap.fill(", ".join(single), 100))
    return "\n\n".join(parts)


def main() -> None:
    groups: dict[str, list[Row]] = defaultdict(list)
    for table in sorted(Path(__file__).parent.glob("*.table")):
        for row in read_rows(table):
            groups[row.group].append(row)
    print("\n\n".join([HEAD, *(section(group, rows) for group, rows in groups.items())]))


if __name__ == "__main__":
    main()
