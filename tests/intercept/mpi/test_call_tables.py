"""The tables of calls against what the installed mpi.h declares."""

import re
import sys
from pathlib import Path

import pytest
from harness import ROOT, Build

sys.path.insert(0, str(ROOT / "intercept/mpi"))

from prototypes import read_prototypes  # noqa: E402
from table import NO_ROLE, Call, TableError, read_calls  # noqa: E402

TABLES = sorted((ROOT / "intercept/mpi").glob("*.table"))

# Functions whose `void *` is no buffer that the MPI reads or writes as data.
NOT_DATA = {
    "addresses that are only computed with": r"Address|Get_address",
    "host memory from the MPI": r"Alloc_mem|Free_mem",
    "attributes": r"Attr_(get|put)|(Comm|Type|Win)_[gs]et_attr",
    "state for callbacks": r"\w*[Kk]eyval\w*|Register_datarep(_c)?|(MPIX_)?Grequest_\w+"
    r"|MPIX_\w+_create_errhandler_x|MPIX_Op_create_x|MPIX_Async_\w+",
    "the tool interface": r"T_\w+",
    "single values for the ABI": r"Abi_\w+",
}

# Functions that neither end a request nor make a communicator, for all their parameters.
NO_COMMUNICATION = (
    r"\w+_(c2f|toint)|(MPIX_)?Grequest_\w+|MPIX_Request_is_complete"
    r"|Comm_get_parent|MPIX_Threadcomm_\w+"
)

HEADER = """
int PMPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm);
int PMPI_Isend(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *request);
int PMPI_Send_init_c(const void *buf, MPI_Count n, MPI_Datatype t, int d, int tag, MPI_Comm comm,
                     MPI_Request requests[]);
"""


def header_of(build: Build, mpi: str) -> str:
    return (build.path / "generated" / mpi / "mpi.i").read_text()


def declared(build: Build, mpi: str) -> dict[str, str]:
    """Name and parameters, read without the generator's parser."""
    found = dict(re.findall(r"\b(MPIX?_[A-Z]\w*) *\(([^;{}]*?)\)", header_of(build, mpi)))
    assert len(found) > 350
    return found


def exported(build: Build, mpi: str) -> set[str]:
    listing = build.run("nm", "-D", "--defined-only", build.library(mpi))
    return {line.split()[-1] for line in listing.stdout.splitlines()}


def unhandled(build: Build, mpi: str, parameter: str, exempt: str) -> list[str]:
    handled = exported(build, mpi)
    return [
        name
        for name, parameters in declared(build, mpi).items()
        if re.search(parameter, parameters)
        and name not in handled
        and not re.fullmatch(exempt, name.removeprefix("MPI_"))
    ]


def test_every_function_with_a_buffer_is_handled(build, mpi):
    assert unhandled(build, mpi, r"\bvoid *\*", "|".join(NOT_DATA.values())) == []


def test_every_function_with_a_request_or_a_new_communicator_is_handled(build, mpi):
    assert unhandled(build, mpi, r"\bMPI_Request\b|\bMPI_Comm *\*", NO_COMMUNICATION) == []


def test_no_row_merely_passes_a_buffer_on(build, mpi):
    calls = read_calls(TABLES, read_prototypes(header_of(build, mpi)))
    passed_on = [
        call.prototype.short_name
        for call in calls
        for kind, role in zip(call.prototype.parameters, call.roles, strict=True)
        if kind.endswith("void *") and role == NO_ROLE
    ]
    gets_memory = "|".join([*NOT_DATA.values(), r"Win_allocate\w*"])
    assert [name for name in passed_on if not re.fullmatch(gets_memory, name)] == []


def test_only_mpi_names_are_exported(build, mpi):
    names = exported(build, mpi)
    assert {"MPI_Send", "PMPI_Send", "MPIX_Query_cuda_support"} <= names
    allowed = r"P?MPIX?_|mpi_win_get_attr|__asan_default_options$|__gmon_start__$"
    assert [name for name in names if not re.match(allowed, name)] == []
    assert not {"MPI_Get_version", "MPI_Abi_get_version"} & names


def test_the_library_links_neither_mpi_nor_cuda_nor_libunwind(build, mpi):
    listing = build.run("readelf", "-d", build.library(mpi)).stdout
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", listing)
    assert "libc.so.6" in needed
    assert [name for name in needed if re.match(r"lib(mpi|cu|unwind)", name)] == []


def calls_of(folder: Path, rows: str) -> list[Call]:
    table = folder / "calls.table"
    table.write_text("[point-to-point message]\n" + rows)
    return read_calls([table], read_prototypes(HEADER))


def test_one_row_gives_every_form_that_the_mpi_has(tmp_path):
    calls = calls_of(tmp_path, "Send+ Recv+ : on_message  # a remark\n  : buffer count - peer\n")
    assert [(call.prototype.name, call.mode) for call in calls] == [
        ("MPI_Send", "CALL_BLOCKING"),
        ("MPI_Isend", "CALL_NONBLOCKING"),
        ("MPI_Send_init_c", "CALL_PERSISTENT"),
    ]
    assert calls[2].roles == ["buffer", "count", "-", "peer", "-", "call.comm", "call.request"]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("Send : on_plain", ":2: a buffer of MPI_Send has no role"),
        ("Send : on_message : a b c d e f", ":2: MPI_Send has no parameter for f"),
        ("Send : one : a\nSend+ : two : a", ":3: Send also stands at"),
        ("Send on_message", ":2: expected"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, complaint):
    with pytest.raises(TableError, match=complaint):
        calls_of(tmp_path, rows)
