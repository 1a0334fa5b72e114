"""By default the trace leaves the disk to the program, and keeps totals past its bound."""

import re
import shutil

import pytest
from rehearsal import JOURNAL, gaps, sent_tags, summary_rows, total
from small_disk import on_small_disk
from traces import otf2_print, verify

MIB = 2**20


def room_taken(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))


def on_disk(rehearsal, size, ranks, *scene, **settings):
    """Returns the warnings and the copy of the output folder."""
    under = on_small_disk(rehearsal.build, rehearsal.folder, f"size={size}")
    done = rehearsal.attempt(ranks, *scene, under=under, output="disk/trace", **settings)
    assert done.returncode == 0, done.stderr
    return done.stderr.splitlines(), rehearsal.folder / "saved/trace"


def sends_in_all(trace):
    on_timeline = len(re.findall(r"^MPI_SEND ", otf2_print(trace), re.MULTILINE))
    assert on_timeline > 0
    return on_timeline + total(summary_rows(trace), "MPI_Send")


@pytest.mark.parametrize("ranks", [1, 4, 32])
def test_all_ranks_together_take_a_sixteenth_of_the_disk(rehearsal, build, ranks):
    (warning,), trace = on_disk(rehearsal, "64m", ranks, "messages", 20000, convert="later")
    assert "totals go on" in warning
    assert "share of the free disk" in warning
    journal = room_taken(trace)
    assert build.mpiferry("recover", trace).returncode == 0
    assert journal + room_taken(trace) < 4 * MIB
    verify(build, trace)
    assert gaps(trace) == {"CAPPED"}
    assert sends_in_all(trace) == ranks * 20000


def test_results_that_nearly_fill_the_disk_are_written_beside_the_trace(rehearsal, build):
    scene = ["results", 28, 10000, 1024, "disk/results"]
    (warning,), trace = on_disk(rehearsal, "64m", 2, *scene)
    assert "totals go on" in warning
    assert (trace.parent / "results").stat().st_size == 56 * MIB
    verify(build, trace)
    assert sends_in_all(trace) == 2 * 28 * 10000


def test_the_bound_falls_as_the_program_fills_the_disk(rehearsal):
    """These messages would fit in the share of the empty disk."""
    scene = ["results", 10, 1000, 5600, "disk/results"]
    (warning,), trace = on_disk(rehearsal, "64m", 1, *scene)
    assert "totals go on" in warning
    assert sends_in_all(trace) == 10000


def test_the_last_of_the_disk_is_not_taken_for_the_conversion(rehearsal, build):
    (warning,), trace = on_disk(rehearsal, "64m", 1, "results", 1, 5000, 63 * 1024, "disk/results")
    assert "too full for the trace" in warning
    assert [path.name for path in trace.iterdir()] == [JOURNAL]
    assert build.mpiferry("recover", trace).returncode == 0
    assert "5000 messages" in verify(build, trace)


def test_journals_on_a_disk_of_their_own_are_bounded_too(rehearsal, build):
    under = on_small_disk(build, rehearsal.folder, "size=8m")
    done = rehearsal.attempt(2, "messages", 20000, under=under, journal="disk")
    assert (done.returncode, done.stderr.count("totals go on")) == (0, 1)
    assert sends_in_all(rehearsal.trace) == 40000


@pytest.mark.parametrize("record", ["trace", "summary"])
def test_communicators_and_windows_take_no_room_past_the_bound(rehearsal, build, record):
    _, trace = on_disk(rehearsal, "16m", 1, "handles", 100000, record=record, convert="later")
    assert room_taken(trace) < MIB
    assert build.mpiferry("recover", trace).returncode == 0
    counted = [row for row in summary_rows(trace) if row["call"] == "MPI_Send"]
    assert [row["peer"] for row in counted] == ["0"]
    assert total(counted, "MPI_Send") > 90000


def test_the_last_inodes_are_left_to_the_program(rehearsal, build):
    under = on_small_disk(build, rehearsal.folder, "nr_inodes=12")
    done = rehearsal.attempt(4, "results", 1, 1, 1, "disk/results", under=under, output="disk")
    assert (done.returncode, done.stderr.count("recording stops")) == (0, 1)
    assert [path.name for path in (rehearsal.folder / "saved").iterdir()] == ["results"]


def test_a_quota_that_the_journals_reach_is_given_back(rehearsal, build):
    quota = rehearsal.file_system(QUOTA=8 * MIB)
    done = rehearsal.attempt(2, "messages", 200000, convert="later", **quota)
    (warning,) = done.stderr.splitlines()
    assert "Disk quota exceeded" in warning
    assert room_taken(rehearsal.trace) < MIB
    assert rehearsal.recover().stderr == ""
    verify(build, rehearsal.trace)
    assert gaps(rehearsal.trace) == {"PARTIAL"}
    tags = max(sent_tags(rehearsal.trace, rank) for rank in range(2))
    assert tags == list(range(len(tags)))
    assert len(tags) > 500


def test_a_large_disk_has_a_bound_too(rehearsal):
    """The tmpfs takes memory only for what is written."""
    under = on_small_disk(rehearsal.build, rehearsal.folder, "size=4t")
    scene = ["measured", 23_000_000]
    done = rehearsal.attempt(1, *scene, under=under, output="disk/trace", convert="later")
    (warning,) = done.stderr.splitlines()
    assert "its default size" in warning
    assert room_taken(rehearsal.folder / "saved") < 2048 * MIB / 6
    shutil.rmtree(rehearsal.folder / "saved")
