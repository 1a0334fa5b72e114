"""`report` on several cores, over MPI, and on many ranks."""

import json
from pathlib import Path

import pytest
from harness import SANITIZER
from traces import limited, report_of


def halo_trace(build, folder, ranks, events):
    done = build.run(build.path / "bench/halo_trace", folder, str(ranks), str(events))
    assert done.returncode == 0, done.stderr
    return folder


def launch(job, ranks, *words, **options):
    program = job.build.command if words[0] == "report" else Path("/bin/bash")
    return job.run(program, *words, ranks=ranks, layer=None, **options)


@pytest.mark.parametrize("processes", [2, 3, 5])
def test_a_job_of_readers_gives_the_same_report_once(job, tmp_path, processes):
    trace = job.run("planted", "late_sender", "windows", ranks=3).trace
    for one in (trace, halo_trace(job.build, tmp_path / "halo", 37, 50000)):
        pages = [tmp_path / name for name in ("alone.html", "shared.html")]
        shared = launch(job, processes, "report", one, "--json", "--html", pages[1])
        assert json.loads(shared.stdout) == report_of(job.build, one, "--html", pages[0])
        assert pages[0].read_bytes() == pages[1].read_bytes()


def test_readers_all_end_when_one_fails_or_none_is_needed(any_job, tmp_path):
    trace = halo_trace(any_job.build, tmp_path / "halo", 8, 50000)
    (trace / "traces/6.evt").unlink()
    for path, cause in [(trace, "6.evt"), (tmp_path / "absent", "absent")]:
        failed = launch(any_job, 3, "report", path, check=False)
        assert (failed.returncode, failed.stdout, failed.stderr.count("error")) == (1, "", 1)
        assert cause in failed.stderr
    summary = any_job.run("planted", "imbalance", flags=["--record", "summary"]).trace
    shared = launch(any_job, 3, "report", summary, "--json")
    assert json.loads(shared.stdout) == report_of(any_job.build, summary)


@pytest.mark.parametrize(
    ("script", "reports"),
    [
        ('test $rank = 0 && "$0" report "$1"; true', 1),
        ('"$2" && if test $rank = 0; then exec "$0" report "$1"; fi', 1),
        ('exec "$0" report "$1" --top 1$rank', 2),
    ],
    ids=["as a child", "after an MPI program", "with other flags"],
)
def test_a_report_in_a_ranks_script_waits_for_nobody(job, tmp_path, script, reports):
    trace = halo_trace(job.build, tmp_path / "halo", 4, 1000)
    script = "rank=${PMI_RANK:-$OMPI_COMM_WORLD_RANK}; " + script.replace('"$2"', '"$2" imbalance')
    done = launch(job, 2, "-c", script, job.build.command, trace, job.program("planted"))
    assert done.stdout.count("By call") == reports


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer needs the addresses")
def test_long_files_of_many_ranks_fit_a_limit_on_addresses(build, tmp_path):
    trace = halo_trace(build, tmp_path / "halo", 1500, 5000000)
    assert "ok: 1500 ranks" in limited(build, "-v 60000", "check", trace).stdout


def test_one_core_gives_the_same_report(build, tmp_path):
    trace = halo_trace(build, tmp_path / "halo", 16, 50000)
    one_core = 'exec taskset -c "$(taskset -cp $$ | grep -o "[0-9]*$")" "$@"'
    done = build.run("sh", "-c", one_core, "sh", build.command, "report", trace, "--json")
    assert json.loads(done.stdout) == report_of(build, trace)


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer needs the addresses")
def test_ten_thousand_ranks_need_few_files_and_little_memory(build, tmp_path):
    trace = halo_trace(build, tmp_path / "halo", 10000, 400000)
    limits = "-n 256 && ulimit -v 524288"
    assert "ok: 10000 ranks" in limited(build, limits, "check", trace).stdout
    report = json.loads(limited(build, limits, "report", trace, "--json").stdout)
    assert (report["job"]["matched_messages"], report["job"]["unmatched_ends"]) == (40000, 0)
    assert report["root_causes"] and report["what_if"]
