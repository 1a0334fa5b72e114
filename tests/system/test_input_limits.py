"""Files past the limits of docs/robustness.md are refused, in a line that names the limit."""

import os
import struct

import pytest
from rehearsal import JOURNAL, contents

HEADER = 4096
DEFINITION = struct.Struct("QII4Q")  # check, type, size, values
SUMMARY = "# mpiferry summary 1\n# ranks {}\nrank\tcall\t\n"
ROW = "0\tMPI_Send\tpoint-to-point\t{}\ta.c\t1\t0\t8\thost\tnone\t1\t8\t5\t5\n"


def mix(state: int, number: int) -> int:
    """hash_number of common/map.c."""
    mixed = ((state ^ state >> 29) * 0xBF58476D1CE4E5B9 + number + 0x9E3779B97F4A7C15) % 2**64
    mixed = (mixed ^ mixed >> 32) * 0x94D049BB133111EB % 2**64
    return mixed ^ mixed >> 31


def definition_check(kind: int, values: list[int], payload: bytes) -> int:
    state = mix(kind, len(payload))
    for data in (struct.pack("4Q", *values), payload):
        for at in range(0, len(data), 8):
            state = mix(state, int.from_bytes(data[at : at + 8], "little"))
        state = mix(state, len(data))
    return state


@pytest.fixture
def rank_file(rehearsal):
    rehearsal.run(1, "messages", 1, convert="later")
    return rehearsal.trace / JOURNAL / "0.rank"


def test_a_journal_of_too_many_ranks(rehearsal, rank_file):
    data = bytearray(rank_file.read_bytes())
    at = HEADER
    while (head := DEFINITION.unpack_from(data, at))[1] != 0:  # DEFINE_PROCESS
        at += DEFINITION.size + head[2]
    values = [2**20 + 1, *head[4:]]
    payload = bytes(data[at + DEFINITION.size :][: head[2]])
    DEFINITION.pack_into(data, at, definition_check(0, values, payload), 0, head[2], *values)
    rank_file.write_bytes(data)
    done = rehearsal.recover()
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "1048577 ranks, and at most 1048576" in line) == (1, True)


def test_a_definition_that_is_too_large_costs_only_itself(rehearsal, rank_file):
    data = bytearray(rank_file.read_bytes() + DEFINITION.pack(0, 7, 2**24 + 1, 0, 0, 0, 0))
    struct.pack_into("Q", data, 24, len(data) - HEADER)  # bytes of definitions
    rank_file.write_bytes(data)
    os.truncate(rank_file, 2**25)
    done = rehearsal.recover()
    assert (done.returncode, "a definition of more than 16 MiB" in done.stderr) == (0, True)
    assert rehearsal.build.mpiferry("check", rehearsal.trace).returncode == 0


def test_a_newer_file_that_only_the_conversion_opens(rehearsal):
    """Under a sanitizer this also shows that the archive is closed."""
    rehearsal.run(1, "gpu", convert="later")
    with (rehearsal.trace / JOURNAL / "0.gpu").open("r+b") as file:
        file.write(struct.pack("8sQ", b"mpiferry", 999))
    before = contents(rehearsal.trace)
    done = rehearsal.recover()
    assert (done.returncode, "0.gpu' is a journal of version 999" in done.stderr) == (1, True)
    assert "Sanitizer" not in done.stderr
    assert contents(rehearsal.trace) == before


def row_of(length: int) -> str:
    return ROW.format("f" * (length - len(ROW.format(""))))


@pytest.mark.parametrize(
    ("ranks", "length", "cause"),
    [
        (1, 2**16, ""),
        (1, 2**16 + 1, "line 4 is longer than 64 KiB"),
        (2**20 + 1, 100, "line 2 gives more than 1048576 ranks"),
    ],
)
def test_the_limits_of_a_summary(build, tmp_path, ranks, length, cause):
    (tmp_path / "summary.tsv").write_text(SUMMARY.format(ranks) + row_of(length))
    done = build.mpiferry("report", tmp_path)
    assert (done.returncode, cause in done.stderr) == (1 if cause else 0, True), done.stderr


def test_a_folder_with_too_long_a_name(build, mpi):
    done = build.mpiferry("run", "--mpi", mpi, "-o", "a/" * 2048, "true")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "File name too long" in line) == (1, True)
