"""What the user can ask of the recorder, and where its results go."""

import re
import shutil

import pytest
from rehearsal import JOURNAL, calls, contents, gaps, regions, site, summary_rows, total
from traces import definitions, events, verify


def test_pause_ends_what_had_begun_and_nothing_else(rehearsal, build):
    assert "(paused)" in rehearsal.run(1, "paused")
    trace = rehearsal.trace
    verify(build, trace)
    assert gaps(trace) == {"PAUSED"}
    assert regions(trace) == ["MPI_Init", "MPI_Isend", "MPI_Wait", "MPI_Finalize"]
    others = [e for e in events(trace) if e.location == 0 and e.kind not in ("ENTER", "LEAVE")]
    assert [event.fields.get("Mode", event.kind) for event in others] == [
        "MPI_ISEND",
        "OFF",
        "MPI_ISEND_COMPLETE",
        "ON",
    ]
    assert [copy["Bytes"] for copy in events(trace, "RMA_GET")] == ["1"]


def test_ranks_that_are_left_out_keep_an_empty_location(rehearsal, build):
    rehearsal.run(4, "ring", 2, 0, record_ranks="1,3")
    verify(build, rehearsal.trace)
    assert gaps(rehearsal.trace) == {"FILTERED"}
    counts = [location.text for location in definitions(rehearsal.trace, "LOCATION")]
    assert ["Events: 0," in text for text in counts] == [True, False, True, False]


def test_a_request_ends_though_its_wait_is_filtered(rehearsal, build):
    rehearsal.run(2, "requests", record_calls="point-to-point")
    verify(build, rehearsal.trace)
    assert gaps(rehearsal.trace) == {"FILTERED"}
    assert regions(rehearsal.trace) == ["MPI_Irecv", "MPI_Isend"]
    assert len(events(rehearsal.trace, "MPI_IRECV", "MPI_ISEND_COMPLETE")) == 4


def test_past_the_limit_calls_are_counted(rehearsal, build):
    assert "(capped)" in rehearsal.run(2, "messages", 20000, trace_limit="200K")
    trace = rehearsal.trace
    verify(build, trace)
    assert gaps(trace) == {"CAPPED"}
    assert all(path.stat().st_size <= 200 * 1024 for path in trace.glob("traces/*.evt"))
    on_timeline = len(calls(trace, "MPI_Send"))
    assert on_timeline > 200
    assert on_timeline + total(summary_rows(trace), "MPI_Send") == 40000
    assert len(events(trace, "MPI_REQUEST_CANCELLED")) == 2


def test_summary(rehearsal):
    assert rehearsal.run(2, "messages", 3000, record="summary").endswith("summary.tsv\n")
    assert [path.name for path in rehearsal.trace.iterdir()] == ["summary.tsv"]
    rows = summary_rows(rehearsal.trace)
    (row,) = [row for row in rows if (row["rank"], row["call"]) == ("1", "MPI_Send")]
    assert f"{row.pop('file')}:{row.pop('line')}".endswith(
        site("support/recording/control_scenes.c", "many")
    )
    assert 0 < int(row.pop("longest")) < int(row.pop("nanoseconds"))
    assert row == {
        "rank": "1",
        "call": "MPI_Send",
        "group": "point-to-point",
        "function": "send_many",
        "peer": "1",
        "size_class": "8",
        "memory_kind": "host",
        "path": "direct",
        "calls": "3000",
        "bytes": "24000",
    }


@pytest.mark.threads
def test_summary_adds_up_threads_and_polls(rehearsal):
    rehearsal.run(1, "threads", 5, record="summary")
    tests = [row for row in summary_rows(rehearsal.trace) if row["call"] == "MPI_Test"]
    assert [row["calls"] for row in tests] == ["20"]


def test_a_full_table_of_totals_loses_detail_but_no_call(rehearsal):
    rehearsal.run(1, "variety", 50000, record="summary")
    rows = summary_rows(rehearsal.trace)
    assert (total(rows, "MPI_Send"), total(rows, "MPI_Send", "bytes")) == (50000, 50000)
    assert any(row["call"] == "MPI_Send" and row["function"] == "" for row in rows)


def test_off_makes_no_files(rehearsal):
    assert rehearsal.run(2, "requests", record="off") == ""
    assert rehearsal.run(2, "gpu", record="off", output="") == ""
    assert list(rehearsal.folder.iterdir()) == []


@pytest.mark.parametrize("journal", ["", "local disk"])
def test_conversion_after_the_job(rehearsal, build, journal):
    assert "mpiferry recover" in rehearsal.run(3, "ring", 2, 0, convert="later", journal=journal)
    assert [path.name for path in rehearsal.trace.iterdir()] == [JOURNAL]
    assert (rehearsal.trace / JOURNAL).is_symlink() == bool(journal)
    done = rehearsal.recover()
    assert (done.stdout, done.stderr) == (f"trace: {rehearsal.trace}/traces.otf2\n", "")
    assert "6 messages" in verify(build, rehearsal.trace)
    assert gaps(rehearsal.trace) == set()
    assert not list(rehearsal.folder.rglob("*journal*"))
    before = contents(rehearsal.trace)
    assert "nothing to recover" in rehearsal.recover().stdout
    assert contents(rehearsal.trace) == before


def test_a_journal_kept_elsewhere_goes_at_the_end(rehearsal, build):
    rehearsal.run(3, "ring", 1, 0, journal="local/disk")
    verify(build, rehearsal.trace)
    assert not list(rehearsal.folder.rglob("*journal*"))


def test_default_names_differ_within_a_second(rehearsal, build):
    for _ in range(4):
        rehearsal.run(2, "nothing", output="")
    folders = list(rehearsal.folder.iterdir())
    assert len(folders) == 4
    for folder in folders:
        assert re.fullmatch(r"mpiferry-rehearsal-\d{8}-\d{6}(-\d)?", folder.name)
        assert "2 ranks" in verify(build, folder)


def test_the_batch_jobs_id(rehearsal):
    rehearsal.run(2, "nothing", output="runs/100%% of %j", SLURM_JOB_ID=77)
    assert (rehearsal.folder / "runs/100% of 77/traces.otf2").exists()


def test_earlier_results_move_aside_and_other_files_stay(rehearsal, build):
    rehearsal.run(1, "messages", 3)
    first = contents(rehearsal.trace)
    (rehearsal.trace / "notes.txt").write_text("mine")
    rehearsal.leave_dead_job(2, 1)
    rehearsal.run(1, "nothing", record="summary")
    rehearsal.run(1, "nothing")
    assert contents(rehearsal.trace / "previous-1") == first
    assert "rank 1: inside" in build.mpiferry("recover", rehearsal.trace / "previous-2").stdout
    assert summary_rows(rehearsal.trace / "previous-3")
    assert (rehearsal.trace / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["traces/mine", "summary.tsv"])
def test_a_users_file_in_the_way_is_named_and_kept(rehearsal, name):
    path = rehearsal.trace / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    done = rehearsal.attempt(3, "nothing")
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert f"holds '{name.split('/')[0]}'" in done.stderr
    assert list(contents(rehearsal.trace).values()) == [b"mine"]


@pytest.mark.parametrize(("name", "record"), [("traces/mine", "trace"), ("summary.tsv", "summary")])
def test_a_file_that_the_program_puts_in_the_way_is_kept(rehearsal, name, record):
    path = rehearsal.trace / name
    with rehearsal.waiting(2, "hangs", 1, record=record) as job:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
        job.communicate()
    assert job.returncode == 0
    done = rehearsal.recover()
    assert (done.returncode, f"{name.split('/')[0]}' is in the way" in done.stderr) == (1, True)
    assert path.read_text() == "mine"
    path.unlink()
    assert rehearsal.recover().returncode == 0


@pytest.mark.parametrize("setting", ["output", "journal"])
def test_a_folder_that_cannot_be_made(rehearsal, setting):
    (rehearsal.folder / "file").touch()
    done = rehearsal.attempt(3, "nothing", **{setting: "file/inside"})
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "'file/inside': Not a directory" in line
    assert f"MPIFERRY_{setting.upper()}" in line


def test_spawned_and_concurrent_jobs_get_folders_of_their_own(rehearsal, build):
    with rehearsal.waiting(1, "hangs", 2) as parent:
        rehearsal.run(2, "nothing", SPAWNED=1)
        rehearsal.run(3, "nothing", SPAWNED=1)
        assert "a running job writes to" in rehearsal.attempt(4, "nothing").stderr
        parent.communicate()
    for name, ranks in [(".", 1), ("spawned-1", 2), ("spawned-2", 3), ("concurrent-1", 4)]:
        assert f"ok: {ranks} rank" in verify(build, rehearsal.trace / name)


def test_a_folder_that_vanishes_costs_warnings_only(rehearsal):
    with rehearsal.waiting(2, "hangs", 2) as job:
        shutil.rmtree(rehearsal.trace)
        job.communicate()
    assert job.returncode == 0
