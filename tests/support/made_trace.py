"""Writes small traces record by record with OTF2's Python binding, sound or broken at will."""

from pathlib import Path
from typing import Any

import _otf2
import otf2
from otf2.enums import GroupType, LocationGroupType, LocationType, Paradigm, Type


class MadeTrace:
    """Three ranks, `world`, and a clock that moves on one tick with each record."""

    def __init__(self, folder: Path, *gaps: str) -> None:
        self.writer = otf2.writer.Writer(
            str(folder), timer_resolution=1000, chunk_size_events=256 * 1024
        )
        for gap in gaps:
            _otf2.Archive_SetBoolProperty(self.writer.handle, f"MPIFERRY::{gap}", True, False)
        self.define = self.writer.definitions
        self.node = self.define.system_tree_node("node")
        self.time = 1000
        processes = [
            self.define.location_group(f"process {rank}", system_tree_parent=self.node)
            for rank in range(3)
        ]
        self.ranks = [self.define.location("thread", group=process) for process in processes]
        self.group("all", self.ranks, GroupType.COMM_LOCATIONS)
        self.world = self.comm("world", 0, 1, 2)

    def group(
        self, name: str, members: list[Any], kind: Any = GroupType.COMM_GROUP, paradigm: Any = None
    ) -> Any:
        return self.define.group(
            name, group_type=kind, paradigm=paradigm or Paradigm.MPI, members=members
        )

    def comm(self, name: str, *ranks: int) -> Any:
        return self.define.comm(name, group=self.group(name, [self.ranks[r] for r in ranks]))

    def intercomm(self, first: list[int], second: list[int]) -> Any:
        a, b = (self.group(str(side), [self.ranks[r] for r in side]) for side in (first, second))
        # The binding's InterComm class is broken in 3.0. So a plain communicator lends its id to a
        # definition that is written directly, and counts because it comes first.
        stand_in = self.define.comm("bridge", group=a)
        writer = _otf2.Archive_GetGlobalDefWriter(self.writer.handle)
        _otf2.GlobalDefWriter_WriteInterComm(
            writer, stand_in._ref, 0, a._ref, b._ref, self.world._ref, _otf2.COMM_FLAG_NONE
        )
        return stand_in

    def window(self) -> Any:
        return self.define.rma_win("table", comm=self.world)

    def region(self, name: str) -> Any:
        return self.define.region(name, paradigm=Paradigm.MPI)

    def thread(self, rank: int) -> Any:
        return self.define.location("second thread", group=self.ranks[rank].group)

    def stream_and_window(self) -> tuple[Any, Any]:
        context = self.define.location_group(
            "GPU", location_group_type=LocationGroupType.ACCELERATOR, system_tree_parent=self.node
        )
        stream = self.define.location("stream", type=LocationType.ACCELERATOR_STREAM, group=context)
        self.group("streams", [stream], GroupType.COMM_LOCATIONS, Paradigm.CUDA)
        comm = self.define.comm("GPU", group=self.group("GPU", [stream], paradigm=Paradigm.CUDA))
        return stream, self.define.rma_win("GPU memory", comm=comm)

    def add(self, where: Any, record: str, *fields: Any, **attributes: int) -> None:
        """`where` is a rank or a location; `record` is a method of otf2's event writer."""
        location = self.ranks[where] if isinstance(where, int) else where
        named = {self.define.attribute(k, type=Type.INT64): v for k, v in attributes.items()}
        self.time += 1
        write = getattr(self.writer.event_writer_from_location(location), record)
        write(self.time, *fields, attributes=named or None)

    def call(self, rank: int, name: str) -> None:
        self.add(rank, "enter", self.region(name))
        self.add(rank, "leave", self.region(name))

    def correct_clock(self, rank: int, offsets: dict[int, int], error: float = 0) -> None:
        writer = self.writer.event_writer_from_location(self.ranks[rank])
        for time, offset in offsets.items():
            _otf2.DefWriter_WriteClockOffset(writer._def_handle, time, offset, error)

    def close(self) -> None:
        self.writer.close()
