"""Which regions the report counts as calls, and how it counts calls inside calls."""

import functools
import json

import pytest

pytest.importorskip("otf2", reason="needs OTF2's Python binding (python3-otf2)")

from made_trace import MadeTrace
from otf2.enums import CollectiveOp, Paradigm
from report_scene import Scene, waits_by_line
from traces import report_of, verify

NO_ROOT = 2**32 - 1


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path / "trace", 2)


def times_of(report):
    return {call["call"]: (call["calls"], call["mpi_ns"]) for call in report["calls"]}


def collective(scene, rank, name, operation, start, end, line, **more):
    last = ("mpi_collective_end", operation, scene.world, NO_ROOT, 4, 4)
    scene.call(rank, name, start, end, line, [("mpi_collective_begin",)], [last], **more)


@pytest.mark.parametrize("name", ["MPI_Warmup", "MPI_Initialized", "MPI_Finalize", "mpi_send"])
def test_a_range_is_no_call_whatever_its_name(build, scene, tmp_path, name):
    def pack():
        scene.call(0, "MPI_Pack", 100, 150, 1, paradigm=Paradigm.MPI)

    scene.call(0, name, 0, 1000, inside=pack, paradigm=Paradigm.USER)
    report = report_of(build, scene.close(), "--perfetto", tmp_path / "out.json")
    assert times_of(report) == {"MPI_Pack": (1, 50)}
    assert (report["job"]["active_ns"], report["job"]["setup_ns"]) == (1000, 0)
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert [e["cat"] for e in events if e["name"] == name] == ["range"]


def test_a_kernel_works_whatever_its_name(build, scene):
    scene.call(0, "MPI_Pack", 0, 1000, 1)
    stream = scene.stream(0, "stream 7")
    scene.call(stream, "MPIX_pack_faces", 0, 300, paradigm=Paradigm.CUDA)
    scene.call(stream, "MPIX_Send_enqueue", 300, 1000, paradigm=Paradigm.CUDA)
    assert report_of(build, scene.close())["job"]["gpu_idle_ns"] == 700


def test_only_the_calls_that_start_and_end_mpi_are_setup(build, tmp_path):
    trace = MadeTrace(tmp_path / "trace")
    others = ["MPI_Initialized", "MPI_Finalized", "mpi_initialized_"]
    for name in ["MPI_Init_thread", "mpi_init_", "MPI_INIT", "mpi_finalize_f08_", *others]:
        trace.call(0, name)
    trace.close()
    report = report_of(build, tmp_path / "trace")
    assert (sorted(times_of(report)), report["job"]["setup_ns"]) == (sorted(others), 4_000_000)


def test_another_tools_call_under_a_binding_counts_once(build, tmp_path):
    trace = MadeTrace(tmp_path / "trace")
    trace.add(0, "enter", trace.region("mpi_barrier_"))
    trace.call(0, "MPI_Barrier")
    trace.add(0, "leave", trace.region("mpi_barrier_"))
    trace.close()
    assert times_of(report_of(build, tmp_path / "trace")) == {"mpi_barrier_": (1, 3_000_000)}


def test_a_callbacks_calls_inside_a_collective(build, scene):
    def callback(rank, arrival):
        collective(scene, rank, "MPI_Allreduce", CollectiveOp.ALLREDUCE, arrival, 500, 2)

    for rank, (start, arrival) in enumerate([(0, 100), (300, 400)]):
        inside = functools.partial(callback, rank, arrival)
        dup = CollectiveOp.CREATE_HANDLE
        collective(scene, rank, "MPI_Comm_dup", dup, start, 1000, 1, inside=inside)
    report = report_of(build, scene.close())
    assert times_of(report) == {"MPI_Comm_dup": (2, 600 + 600), "MPI_Allreduce": (2, 400 + 100)}
    assert (report["job"]["mpi_ns"], report["job"]["active_ns"]) == (1700, 1700)
    assert waits_by_line(report) == {1: {"collective": 100}, 2: {"collective": 300}}
    assert {site["line"]: site["bytes"] for site in report["sites"]} == {1: 0, 2: 16}
    assert "2 collective calls" in verify(build, scene.folder)


def test_a_callbacks_calls_inside_finalize_are_no_setup(build, scene):
    scene.call(0, "MPI_Finalize", 0, 1000, 1, inside=lambda: scene.receive(0, 1, 100, 600, 2))
    scene.call(1, "MPI_Finalize", 0, 1000, 1, inside=lambda: scene.send(1, 0, 500, 550, 3))
    report = report_of(build, scene.close())
    assert times_of(report) == {"MPI_Recv": (1, 500), "MPI_Send": (1, 50)}
    job = report["job"]
    assert (job["setup_ns"], job["active_ns"], job["matched_messages"]) == (1450, 550, 1)
    assert waits_by_line(report) == {2: {"late_sender": 400}}


def test_copies_and_bytes_count_for_the_innermost_call(build, scene):
    def handler():
        scene.send(0, 1, 400, 700, 2, 64, memory_kind="device", path="ring", inside=deepest)

    def deepest():
        scene.call(0, "MPI_Pack", 600, 650, 3)

    scene.send(0, 1, 0, 1000, 1, 32, memory_kind="device", path="pinned", inside=handler)
    staging = scene.stream(0, "staging stream 1")
    scene.call(staging, "copy to host", 100, 200, bytes=32)
    scene.call(staging, "copy to host", 450, 500, bytes=64)
    scene.call(scene.stream(0, "stream 7"), "stencil", 900, 1000)
    report = report_of(build, scene.close())
    keys = ("line", "mpi_ns", "staged_ns", "gpu_idle_ns", "bytes")
    sites = [(*map(site.get, keys), site["copy_ns"]["download"]) for site in report["sites"]]
    assert sites == [(1, 700, 700, 600, 32, 100), (2, 250, 250, 250, 64, 50), (3, 50, 0, 50, 0, 0)]
    assert {row["path"]: row["bytes"] for row in report["traffic"]} == {"pinned": 32, "ring": 64}
