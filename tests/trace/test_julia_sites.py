"""The call sites of Julia code, behind a small stand-in for MPI.jl."""

import shutil
from pathlib import Path

import pytest
from traces import report_of

BINDING = """
module MPI
import Libdl
Libdl.dlopen("libmpich.so.12", Libdl.RTLD_GLOBAL)
const WORLD, BYTE = Cint(0x44000000), Cint(0x4c00010d)
Init() = ccall(:MPI_Init, Cint, (Ptr{Cvoid}, Ptr{Cvoid}), C_NULL, C_NULL)
@inline Barrier() = ccall(:MPI_Barrier, Cint, (Cint,), WORLD)
@noinline Bcast() = ccall(:MPI_Bcast, Cint, (Ptr{Cvoid}, Cint, Cint, Cint, Cint),
                          C_NULL, 0, BYTE, 0, WORLD)
Finalize() = ccall(:MPI_Finalize, Cint, ())
end
"""
PROGRAM = """include("packages/MPI/src/MPI.jl")
function step()
    MPI.Barrier()
    MPI.Bcast()
    nothing
end
MPI.Init()
foreach(_ -> step(), 1:5)
MPI.Finalize()
"""


def test_sites_are_the_programs_lines_on_every_rank(job, tmp_path):
    julia = shutil.which("julia")
    if julia is None or job.mpi != "mpich":
        pytest.skip("needs julia on the path, and Debian's MPICH")
    binding = tmp_path / "packages/MPI/src/MPI.jl"
    binding.parent.mkdir(parents=True)
    binding.write_text(BINDING)
    (tmp_path / "app.jl").write_text(PROGRAM)
    env = {"UCX_ERROR_SIGNALS": "SIGILL"}  # Julia's collector needs SIGSEGV
    result = job.run(Path(julia), tmp_path / "app.jl", flags=["--mpi", "mpich"], env=env)
    sites = report_of(job.build, result.trace)["sites"]
    assert {
        (s["call"], s["function"], Path(s["file"]).name, s["line"], s["calls"]) for s in sites
    } == {
        ("MPI_Barrier", "step", "app.jl", 3, 10),
        ("MPI_Bcast", "step", "app.jl", 4, 10),
    }
