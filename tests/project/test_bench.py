"""The driver of `make bench`: its arithmetic on made-up figures, and how it bears failures."""

import importlib
import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import ROOT

MIB = 1 << 20
# A launcher that starts nothing. It prints a figure for each task, among banners and NULs, unless
# one of its words is TASK=wrong or TASK=crash.
PRETENDER = r"""
import os, sys
fates = dict(word.split("=") for word in sys.argv[1:] if ":" in word and "=" in word)
os.write(1, b"\0\xff a banner with no end of line\0")
if sys.argv[-2] == "--iterations":
    verdict = "WRONG" if "jacobi:" + sys.argv[sys.argv.index("-n") + 1] in fates else "correct"
    print(f"jacobi: 200 iterations in 0.025000 s, error 1.0e-16: {verdict}")
for task in (word for word in sys.argv[1:] if ":" in word and "=" not in word):
    if fates.get(task) == "crash":
        os.abort()
    os.write(1, f"{fates.get(task, 'time')} {task.replace(':', ' ')} 5.000\n\0".encode())
"""


@pytest.fixture
def bench(build):
    def run(*words, env=None, status=0):
        script = ROOT / "tests/bench/bench.py"
        done = build.run(sys.executable, script, f"--build={build.path}", *words, env=env)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def pretender(build, tmp_path):
    if not build.library("mpich").exists():
        pytest.skip("needs the programs built for MPICH")
    (tmp_path / "pretender.py").write_text(PRETENDER)
    return f"{sys.executable} {tmp_path / 'pretender.py'}"


def made_up(path: Path, figures: dict) -> Path:
    """`figures` has, by measure and size, each contender's times and failure."""
    entries = [
        {
            "measure": measure,
            "size": size,
            "contender": name,
            "microseconds": [value for value in values if not isinstance(value, str)],
            "failure": next((value for value in values if isinstance(value, str)), None),
        }
        for (measure, size), contenders in figures.items()
        for name, values in contenders.items()
    ]
    commands = {entry["contender"]: "" for entry in entries}
    peers = [name for name in commands if name in ("a", "b")]
    run = {"about": {"GPU": "<none>"}, "commands": commands, "peers": peers, "figures": entries}
    path.write_text(json.dumps(run))
    return path


def saved(path: Path, contender: str) -> dict:
    """By task: the number of times, and the failure."""
    return {
        f"{entry['measure']}:{entry['size']}": (len(entry["microseconds"]), entry["failure"])
        for entry in json.loads(path.read_text())["figures"]
        if entry["contender"] == contender
    }


def test_ratios_are_of_medians_against_the_best_peer_at_each_size(bench, tmp_path):
    figures = {
        ("latency", 8): {"mpiferry": [90, 20, 10], "more": [1], "a": [100], "b": [200]},
        ("latency", 256 << 10): {"mpiferry": [300], "a": [200], "b": [100]},
        ("latency", MIB): {"mpiferry": [51], "a": [200], "b": [100, "crashed"]},
        ("one-way", 4096): {"mpiferry": [2], "a": [4], "b": [1, "wrong data"]},
        ("two-way", 8): {"mpiferry": [2], "a": [8]},
        ("two-way", 4096): {"mpiferry": [2], "a": [1], "b": ["hung"]},
        ("allreduce", 8): {"mpiferry": [1, "crashed"], "a": [100]},
        ("faces", 256): {"mpiferry": [500], "a": ["hung"], "b": ["crashed"]},
        ("jacobi", 2): {"mpiferry": [2e6], "a": [2e6]},
        ("jacobi", 4): {"mpiferry": [2e6], "a": ["crashed"]},
    }
    output = bench("--load", made_up(tmp_path / "run.json", figures))
    assert "FAILED: mpiferry, allreduce 8 B: crashed" in output
    assert [line for line in output.splitlines() if line[:2] == "| " and "---" not in line] == [
        "| measure | size | mpiferry | more | a | b | best peer | ratio of more | ratio "
        "| target | verdict |",
        "| latency, µs | 8 B | 20 | 1 | 100 | 200 | a | 0.010 | 0.200 | at most 0.2 | met |",
        "| latency, µs | 256 KiB | 300 |  | 200 | 100 | b |  | 3.000 |  |  |",
        "| latency, µs | 1 MiB | 51 |  | 200 | 100 (once crashed) | b |  | 0.510 "
        "| at most 0.5 | MISSED |",
        "| one-way, GB/s | 4 KiB | 2.05 |  | 1.02 | wrong data | a |  | 2.000 "
        "| at least 1.0 | met |",
        "| two-way, GB/s | 8 B | 0.004 |  | 0.001 |  | a |  | 4.000 | at least 1.0 | met |",
        "| two-way, GB/s | 4 KiB | 2.05 |  | 4.1 | hung | a |  | 0.500 | at least 1.0 | MISSED |",
        "| allreduce, µs | 8 B | 1 (once crashed) |  | 100 |  | a |  | 0.010 "
        "| at most 0.3 | MISSED |",
        "| faces, µs | 256³ | 500 |  | hung | crashed |  |  |  | at most 1.0 |  |",
        "| Jacobi, whole run, ms | 2 ranks | 2000 |  | 2000 |  | a |  | 1.000 "
        "| at most 1.0 | met |",
        "| Jacobi, whole run, ms | 4 ranks | 2000 |  | crashed |  |  |  |  | at most 1.0 |  |",
        "| measure | target | worst ratio | verdict |",
        "| latency, 8 B to 64 KiB | at most 0.2 | 0.200 at 8 B | met at 1 of 1 |",
        "| latency, 1 MiB | at most 0.5 | 0.510 at 1 MiB | MISSED at 1 of 1 |",
        "| latency, 4 and 64 MiB | at most 1.0 |  | not measured |",
        "| latency under MPS, 8 B to 4 MiB | at most 1.0 |  | not measured |",
        "| one-way bandwidth, 8 B to 4 MiB | at least 1.0 | 2.000 at 4 KiB | met at 1 of 1 |",
        "| two-way bandwidth, 8 B to 4 MiB | at least 1.0 | 0.500 at 4 KiB | MISSED at 1 of 2 |",
        "| allreduce, 8 B to 64 KiB | at most 0.3 | 0.010 at 8 B | MISSED at 1 of 1 |",
        "| allreduce, 1 and 4 MiB | at most 1.0 |  | not measured |",
        "| six faces of 256³ doubles | at most 1.0 |  | no peer |",
        "| Jacobi, whole run, 2 and 4 ranks | at most 1.0 | 1.000 at 2 ranks "
        "| met at 1 of 1; no peer at 4 ranks |",
        "| `--record trace` against `off` | at most 1.1, or 4 µs a copy |  | not measured |",
    ]


def test_a_trace_may_cost_a_tenth_or_4_microseconds_a_copy(bench, tmp_path):
    times = {8: (10, 18), 512: (10, 19), 4096: (1000, 1100), MIB: (1000, 1110)}
    figures = {
        ("latency", size): {"mpiferry": [off], "traced": [on]} for size, (off, on) in times.items()
    }
    output = bench("--load", made_up(tmp_path / "run.json", figures))
    assert (
        "| latency, µs | 8 B | 10 | 18 | 1.800 | 4.00 | met |\n"
        "| latency, µs | 512 B | 10 | 19 | 1.900 | 4.50 | MISSED |\n"
        "| latency, µs | 4 KiB | 1000 | 1100 | 1.100 | 50.00 | met |\n"
        "| latency, µs | 1 MiB | 1000 | 1110 | 1.110 | 55.00 | MISSED |\n"
    ) in output
    assert "| 1.900, 4.50 µs a copy, at latency 512 B | MISSED at 2 of 4 |" in output


def test_ratios_stay_within_a_run_and_the_worst_counts(bench, tmp_path):
    files = [
        made_up(tmp_path / "a.json", {("latency", 8): {"mpiferry": [10], "a": [100]}}),
        made_up(tmp_path / "b.json", {("latency", 8): {"mpiferry": [30], "b": [200]}}),
    ]
    output = bench("--plot", tmp_path / "plot.svg", "--load", *files)
    assert "| at most 0.2 | 0.150 at 8 B | met at 1 of 1 |" in output
    words = set(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert {"mpiferry", "a", "b", "8 B", "10", "1000", "not measured"} <= words


@pytest.mark.sim
def test_every_measure_runs_beside_a_peer_that_crashes(bench, build, pytestconfig, tmp_path):
    chosen = pytestconfig.getoption("--mpi") or ["mpich"]
    if "mpich" not in chosen or not build.library("mpich").exists():
        pytest.skip("runs on MPICH only")
    plain = pytestconfig.getoption("--mpich-launcher")
    yielding = build.path / "tests/libyield.so"
    output = bench(
        f"--launcher={plain} -genv LD_PRELOAD {yielding}",
        # Under the layer, the plain MPI can play a CUDA-aware peer. Alone, it faults.
        f"--peer=aware mpich {plain} -genv LD_PRELOAD {build.library('mpich')}:{yielding}",
        f"--peer=plain mpich {plain} -genv LD_PRELOAD {yielding}",
        "--measures=latency,one-way,two-way,allreduce,faces,trace",
        *("--sizes=512", "--edge=6", "--milliseconds=0", "--repeats=1", "--time-limit=150"),
        f"--save={tmp_path / 'run.json'}",
    )
    tasks = ["latency:512", "one-way:512", "two-way:512", "allreduce:512", "faces:6"]
    for name in ("mpiferry", "traced", "aware"):
        assert saved(tmp_path / "run.json", name) == dict.fromkeys(tasks, (1, None)), output
    assert saved(tmp_path / "run.json", "plain") == dict.fromkeys(tasks, (0, "crashed")), output
    assert output.endswith(bench("--load", tmp_path / "run.json"))


@pytest.mark.cuda
def test_a_failure_costs_only_its_own_figure(bench, pretender, tmp_path):
    fates = "latency:16=crash one-way:8=crash one-way:16=crash two-way:8=wrong jacobi:4=wrong"
    bench(
        f"--launcher={pretender}",
        f"--peer=poor mpich {pretender} {fates}",
        "--extra=more --sync=device",
        *("--measures=latency,one-way,two-way,jacobi", "--sizes=8,16,32", "--repeats=2"),
        f"--save={tmp_path / 'run.json'}",
    )
    assert set(saved(tmp_path / "run.json", "more").values()) == {(2, None)}
    expected = {
        (2, None): "latency:8 latency:32 two-way:16 two-way:32 jacobi:2 jacobi-loop:2",
        (0, "crashed"): "latency:16 one-way:8 one-way:16",
        (0, "given up"): "one-way:32",
        (0, "wrong data"): "two-way:8 jacobi:4 jacobi-loop:4",
    }
    assert saved(tmp_path / "run.json", "poor") == {
        task: outcome for outcome, tasks in expected.items() for task in tasks.split()
    }


def test_a_job_that_never_ends_has_hung(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/bench")
    watch = importlib.import_module("watching").watch
    assert watch(["sleep", "infinity"], {}, 0.05).failure == "hung"


@pytest.mark.cuda
@pytest.mark.parametrize(("servers", "outcome"), [("123", (1, None)), ("", (0, "no MPS"))])
def test_mps_is_started_only_on_request(bench, pretender, tmp_path, servers, outcome):
    log, control = tmp_path / "log", tmp_path / "nvidia-cuda-mps-control"
    control.write_text(
        f'#!/bin/sh\necho "${{1:-$(cat)}} $CUDA_MPS_PIPE_DIRECTORY" >>{log}\necho {servers}\n'
    )
    control.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    words = [f"--launcher={pretender}", "--measures=latency", "--sizes=8", "--repeats=1"]
    bench(*words, env=env)
    assert not log.exists()
    bench(*words, "--mps", f"--save={tmp_path / 'run.json'}", env=env)
    orders, folders = zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert orders == ("-d", "get_server_list", "quit")
    assert len(set(folders)) == 1 and not Path(folders[0]).exists()
    assert saved(tmp_path / "run.json", "mpiferry")["mps-latency:8"] == outcome


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--peer=a mpiexec", "a peer is a name"),
        ("--peer=a mpich x; a mpich y", "names must differ"),
        ("--sizes=128M", "128M is not a multiple of 4"),
        ("--measures=speed", "there is no measure speed"),
    ],
)
def test_bad_options_are_refused(bench, option, complaint):
    assert complaint in bench(option, status=2)
