"""`mpiferry diff`, on traces with made-up times and on real jobs."""

import json
import re

import pytest
from harness import ROOT
from report_scene import Scene

NASTY = "\x1b[2J</script>"


def job_of(folder, *calls, ranks=2, file="/src/app.c"):
    """Each call is its name, its line, the work before it and its length. All lie in one range."""
    scene = Scene(folder, ranks)
    scene.file = file
    end = sum(work + length for *_, work, length in calls)
    for rank in range(ranks):

        def run(rank=rank):
            now = 0
            for name, line, work, length in calls:
                scene.call(rank, name, now + work, now + work + length, line)
                now += work + length

        scene.call(rank, "MPI_Init", -700, 0, 1)
        scene.call(rank, NASTY, 0, end, inside=run)
        scene.call(rank, "MPI_Finalize", end, end + 900, 99)
    return scene.close()


def diff_of(build, *arguments, status=0):
    done = build.mpiferry("diff", "--json", *arguments)
    assert (done.returncode, done.stderr) == (status, "")
    return json.loads(done.stdout)


def changes_of(diff):
    def line_in(figures):
        return figures and figures["line"]

    return [
        (line_in(site["before"]), line_in(site["after"]), site["change_ns"])
        for site in diff["sites"]
        if site["change_ns"]
    ]


@pytest.fixture
def before(tmp_path):
    return job_of(tmp_path / "a", ("MPI_Pack", 10, 100, 300), ("MPI_Pack", 20, 500, 100))


def test_lines_that_an_edit_has_moved_are_paired(build, before, tmp_path):
    calls = [("MPI_Pack", 20, 100, 50), ("MPI_Pack", 30, 900, 100), ("MPI_Unpack", 40, 0, 50)]
    after = job_of(tmp_path / "b", *calls, ranks=3, file="/elsewhere/app.c")
    diff = diff_of(build, before, after, status=3)
    assert (diff["before"]["run_ns"], diff["change_ns"], diff["slower"]) == (1000, 200, True)
    assert changes_of(diff) == [(20, 30, 400), (10, 20, -250), (None, 40, 50)]
    assert diff["sites"][0]["after"] == {"line": 30, "count": 3, "mpi_ns": 100, "outside_ns": 900}
    assert [(phase["name"], phase["change_ns"]) for phase in diff["phases"]] == [(NASTY, 200)]
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/diff.md").read_text()))
    assert set(re.findall(r'"(\w+)":', json.dumps(diff))) <= documented
    text = build.mpiferry("diff", before, after).stdout
    assert "takes 20.0% more time, which is past the threshold of 5%" in text
    assert re.search(r"MPI_Pack at app.c:20 +400 ns +150 ns +-250 ns +-250 ns\n", text)
    assert re.fullmatch(r"[ -~\n]*", text)


def test_with_a_call_added_lines_pair_by_their_numbers(build, before, tmp_path):
    calls = [("MPI_Pack", 5, 0, 10), ("MPI_Pack", 10, 100, 200), ("MPI_Pack", 20, 500, 100)]
    diff = diff_of(build, before, job_of(tmp_path / "b", *calls))
    assert changes_of(diff) == [(10, 10, -100), (None, 5, 10)]


@pytest.mark.parametrize(("threshold", "status"), [("0", 3), ("2.4", 3), ("2.5", 0), ("50", 0)])
def test_the_threshold_gives_the_exit_status(build, before, tmp_path, threshold, status):
    after = job_of(tmp_path / "b", ("MPI_Pack", 10, 1000, 25))
    diff_of(build, before, after, "--threshold", threshold, status=status)
    assert diff_of(build, after, before, "--threshold", threshold)["change_ns"] == -25


def test_a_summary_against_a_trace_compares_only_the_time_in_mpi(any_job):
    trace = any_job.run("planted", "imbalance").trace.rename(any_job.folder / "kept")
    summary = any_job.run("planted", "imbalance", flags=["--record", "summary"]).trace
    diff = diff_of(any_job.build, trace, summary, "--threshold=100000")
    (site,) = (site for site in diff["sites"] if site["call"] == "MPI_Allreduce")
    assert site["before"]["count"] == site["after"]["count"] == 2
    assert (site["before"]["outside_ns"], diff["phases"]) == (None, [])


def test_mistakes(build, before):
    for arguments, status, cause in [
        ([], 2, "no trace or summary was given"),
        ([before], 2, "no second trace or summary was given"),
        ([before, before, before], 2, "but also got"),
        ([before, before, "--threshold=-1"], 2, "a number, such as 2.5"),
        ([before, before / "absent"], 1, "No such file"),
    ]:
        done = build.mpiferry("diff", *arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
        assert cause in done.stderr


def test_a_job_that_did_not_finish_does_not_pass_for_a_faster_one(build, tmp_path):
    whole, cut = Scene(tmp_path / "whole", 1), Scene(tmp_path / "cut", 1, "PARTIAL")
    whole.call(0, "MPI_Pack", 0, 1000, 10)
    cut.call(0, "MPI_Pack", 0, 10, 10)
    done = build.mpiferry("diff", whole.close(), cut.close())
    assert (done.returncode, "ends early" in done.stderr) == (1, True)
