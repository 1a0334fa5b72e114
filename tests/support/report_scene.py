"""Writes traces as mpiferry does, with times that a test makes up. A tick is a nanosecond."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

pytest.importorskip("otf2", reason="needs OTF2's Python binding (python3-otf2)")

import _otf2
import otf2
from otf2.enums import GroupType, LocationGroupType, LocationType, Paradigm, Type

Record = tuple[Any, ...]  # a method of otf2's event writer, and its fields

EPOCH = 10**9
NO_ROOT = 2**32 - 1
ON_LEAVE = {"path", "polling_time", "unfinished", "unfinished_gpu_work"}
TYPES = {"call_site": Type.CALLING_CONTEXT, "memory_kind": Type.STRING, "path": Type.STRING}


def waits_of(entry: Any) -> dict[str, int]:
    return {kind: time for kind, time in entry["wait_ns"].items() if time}


def waits_by_line(report: Any) -> dict[int, dict[str, int]]:
    return {site["line"]: waits_of(site) for site in report["sites"] if waits_of(site)}


def finding_of(report: Any, kind: str) -> Any:
    return next(finding for finding in report["findings"] if finding["kind"] == kind)


class Scene:
    """Each rank's calls must be added in the order of their times."""

    def __init__(
        self,
        folder: Path,
        ranks: int,
        *gaps: str,
        name: str = "world",
        rate: int = 10**9,
        nodes: int = 1,
    ) -> None:
        self.folder = folder
        self.writer = otf2.writer.Writer(
            str(folder), timer_resolution=rate, chunk_size_events=256 * 1024
        )
        _otf2.Archive_SetProperty(self.writer.handle, "MPIFERRY::VERSION", "made up", False)
        for gap in gaps:
            _otf2.Archive_SetBoolProperty(self.writer.handle, f"MPIFERRY::{gap}", True, False)
        self.define = define = self.writer.definitions
        self.node = define.system_tree_node("node")
        hosts = [define.system_tree_node(f"host {n}", parent=self.node) for n in range(nodes)]
        self.ranks = [
            define.location(
                f"rank {rank} thread 0",
                group=define.location_group(
                    f"rank {rank}", system_tree_parent=hosts[rank * nodes // ranks]
                ),
            )
            for rank in range(ranks)
        ]
        define.group(
            "all", group_type=GroupType.COMM_LOCATIONS, paradigm=Paradigm.MPI, members=self.ranks
        )
        self.world = self.comm(name, *range(ranks))
        self.file, self.function = "/src/app.c", "solve"

    def comm(self, name: str, *ranks: int) -> Any:
        members = [self.ranks[rank] for rank in ranks]
        group = self.define.group(
            name, group_type=GroupType.COMM_GROUP, paradigm=Paradigm.MPI, members=members
        )
        return self.define.comm(name, group=group)

    def use_gpu(self, rank: int, description: str) -> None:
        """As in "GPU-1 no-mps"."""
        self.define.location_group_property(
            self.ranks[rank].group, "MPIFERRY::GPU_0", value=description
        )

    def stream(self, rank: int, name: str) -> Any:
        context = self.define.location_group(
            f"rank {rank} GPU 0 context 1",
            location_group_type=LocationGroupType.ACCELERATOR,
            system_tree_parent=self.node,
            creating_location_group=self.ranks[rank].group,
        )
        name = f"rank {rank} GPU 0 {name}"
        return self.define.location(name, type=LocationType.ACCELERATOR_STREAM, group=context)

    def call(
        self,
        where: Any,
        name: str,
        start: int,
        end: int,
        line: int = 0,
        first: Sequence[Record] = (),
        last: Sequence[Record] = (),
        inside: Callable[[], object] = lambda: None,
        paradigm: Any = Paradigm.NONE,
        **attributes: Any,
    ) -> None:
        """A region on a rank or a stream, with records at its start and at its end. `inside` adds
        what lies between those. A record may end with a dict of attributes."""
        location = self.ranks[where] if isinstance(where, int) else where
        events = self.writer.event_writer_from_location(location)
        if line:
            source = self.define.source_code_location(self.file, line)
            function = self.define.region(self.function)
            attributes["call_site"] = self.define.calling_context(function, source, None)

        def named(on_leave: bool) -> Any:
            return {
                self.define.attribute(key, type=TYPES.get(key, Type.UINT64)): value
                for key, value in attributes.items()
                if (key in ON_LEAVE) == on_leave
            } or None

        def write(time: int, records: Sequence[Record]) -> None:
            for method, *fields in records:
                own = fields.pop() if fields and isinstance(fields[-1], dict) else {}
                typed = {self.define.attribute(k, type=Type.INT32): v for k, v in own.items()}
                getattr(events, method)(EPOCH + time, *fields, attributes=typed or None)

        region = self.define.region(name, paradigm=paradigm)
        events.enter(EPOCH + start, region, attributes=named(False))
        write(start, first)
        inside()
        write(end, last)
        events.leave(EPOCH + end, region, attributes=named(True))

    def send(
        self, rank: int, to: int, start: int, end: int, line: int, size: int = 8, **attributes: Any
    ) -> None:
        first = [("mpi_send", to, self.world, 0, size)]
        self.call(rank, "MPI_Send", start, end, line, first, **attributes)

    def receive(
        self, rank: int, by: int, start: int, end: int, line: int, size: int = 8, **attributes: Any
    ) -> None:
        last = [("mpi_recv", by, self.world, 0, size)]
        self.call(rank, "MPI_Recv", start, end, line, (), last, **attributes)

    def join(
        self, rank: int, name: str, start: int, end: int, line: int, root: int = NO_ROOT
    ) -> None:
        """One rank's part in a collective."""
        operation = getattr(otf2.enums.CollectiveOp, name.upper())
        last = ("mpi_collective_end", operation, self.world, root, 3, 4)
        self.call(rank, f"MPI_{name}", start, end, line, [("mpi_collective_begin",)], [last])

    def collective(
        self, name: str, times: Sequence[tuple[int, int]], line: int, root: int = NO_ROOT
    ) -> None:
        for rank, (start, end) in enumerate(times):
            self.join(rank, name, start, end, line, root)

    def close(self) -> Path:
        self.writer.close()
        return self.folder


def started(scene: Scene) -> Scene:
    for rank in range(len(scene.ranks)):
        scene.call(rank, "MPI_Init", -500, 0, 1)
    return scene


def finished(scene: Scene, *moments: int) -> Path:
    for rank, moment in enumerate(moments):
        scene.call(rank, "MPI_Finalize", moment, max(moments) + 500, 99)
    return scene.close()
