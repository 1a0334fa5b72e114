"""Root causes, the critical path, efficiencies, what-if figures, phases and iterations."""

from dataclasses import replace
from functools import partial

import model_job
import pytest
from report_scene import NO_ROOT, Scene, finding_of, finished, otf2, started, waits_of
from traces import report_of

LARGE = 1 << 20
ALLREDUCE = otf2.enums.CollectiveOp.ALLREDUCE


@pytest.fixture
def scene(tmp_path):
    return started(Scene(tmp_path / "trace", 3))


def causes_of(report, *keys):
    return [(c["rank"], c["site"]["line"], *map(c.get, keys)) for c in report["root_causes"]]


def path_of(report):
    return {
        part["site"]["line"]: (part["rank"], part["outside_ns"], part["mpi_ns"])
        for part in report["critical_path"]
    }


def chain(scene):
    """Rank 0 is late for rank 1, which is therefore late for rank 2."""
    scene.send(0, 1, 1000, 1010, 10)
    scene.receive(1, 0, 0, 1020, 11)
    scene.send(1, 2, 1100, 1110, 12)
    scene.receive(2, 1, 0, 1120, 13)
    return finished(scene, 1010, 1110, 1200)


def test_a_wait_that_is_passed_on_is_charged_to_the_start_of_the_chain(build, scene):
    report = report_of(build, chain(scene))
    assert causes_of(report, "lost_ns", "short_term_ns", "long_term_ns", "from_mpi_ns") == [
        (0, 10, 2000, 1000, 1000, 0),
        (1, 12, 80, 80, 0, 0),
        (1, 11, 20, 20, 0, 20),
    ]
    text = build.mpiferry("report", scene.folder).stdout
    assert "Root cause 2.00 us of waits come from rank 0's work before MPI_Send at app.c:10" in text


def test_the_critical_path_goes_over_to_whoever_ended_a_wait(build, scene):
    report = report_of(build, chain(scene))
    assert report["job"]["run_ns"] == 1200
    assert path_of(report) == {
        10: (0, 1000, 0),
        11: (1, 0, 20),
        12: (1, 80, 0),
        13: (2, 0, 20),
        99: (2, 80, 0),
    }
    # Rank 1 lacks 1,100 ns of the path and waits 1,000. Rank 2 lacks as much and waits 1,100.
    assert report["critical_path"][0]["imbalance_ns"] == round(1000 * 1000 / 1100 + 1000)


def test_efficiencies_and_what_if(build, scene):
    scene.collective("Allreduce", [(100, 700), (600, 700), (200, 700)], 10)
    scene.collective("Allreduce", [(1100, 1200), (800, 1200), (800, 1200)], 11)
    report = report_of(build, finished(scene, 1200, 1200, 1200))
    assert report["what_if"] == {
        "no_staging_ns": 1200,
        "ideal_network_ns": 600 + 400,
        "even_load_ns": 300 + 100 + 200 + 100,
    }
    assert report["efficiency"] == pytest.approx(
        {
            "parallel": 500 / 1200,
            "load_balance": 500 / 700,
            "communication": 700 / 1200,
            "serialisation": 700 / 1000,
            "transfer": 1000 / 1200,
        }
    )
    assert (
        "Efficiency 42% = load balance 71% x communication 58% (serialisation 70% x transfer 83%)"
        in build.mpiferry("report", scene.folder).stdout
    )


def test_ranks_with_different_work_are_evened_out_too(build, scene):
    for rank, work in enumerate((900, 300, 0)):
        scene.call(rank, "MPI_Pack", work, work, 10 + rank)
    what_if = report_of(build, finished(scene, 900, 300, 300))["what_if"]
    assert what_if["even_load_ns"] == 500


def test_no_network_makes_a_file_faster(build, scene):
    scene.call(0, "MPI_File_write", 0, 800, 10)
    scene.collective("Barrier", [(800, 900), (0, 900), (0, 900)], 11)
    report = report_of(build, finished(scene, 900, 900, 900))
    assert report["what_if"]["ideal_network_ns"] == 800
    assert causes_of(report, "lost_ns", "from_mpi_ns") == [(0, 10, 1600, 1600)]


def test_calls_outside_the_run_do_not_count(build, tmp_path):
    scene = Scene(tmp_path / "trace", 2)
    for rank in range(2):
        scene.call(rank, "MPI_Initialized", -9000, -8990, 2)
    started(scene).collective("Barrier", [(100, 400), (300, 400)], 10)
    for rank in range(2):
        scene.call(rank, "MPI_Finalize", 400, 900, 99)
        scene.call(rank, "MPI_Finalized", 5000, 5010, 3)
    report = report_of(build, scene.close())
    assert (report["job"]["run_ns"], report["efficiency"]["parallel"]) == (400, 0.5)
    assert path_of(report) == {10: (1, 300, 100)}


def test_clocks_that_disagree_lead_the_path_in_no_circle(build, tmp_path):
    scene = Scene(tmp_path / "trace", 2, "PARTIAL")
    for rank in range(2):
        scene.receive(rank, 1 - rank, 0, 100, 10)
        scene.send(rank, 1 - rank, 100, 100, 11)
    report = report_of(build, scene.close())
    assert sum(sum(part[1:]) for part in path_of(report).values()) == 100


@pytest.mark.parametrize("seed", range(6))
def test_drawn_jobs_agree_with_a_model(build, tmp_path, seed):
    ranks = 3 + seed
    steps = model_job.draw_steps(seed, ranks, 900)
    run = model_job.run(steps, ranks, lambda step: step.cost)
    report = report_of(build, model_job.write_trace(steps, run, tmp_path / "trace"))
    assert report["job"]["run_ns"] == report["what_if"]["no_staging_ns"] == run.length
    assert report["what_if"]["ideal_network_ns"] == model_job.run(steps, ranks, lambda _: 0).length
    assert sum(sum(part[1:]) for part in path_of(report).values()) == run.length
    found = {(rank, line): lost for rank, line, lost in causes_of(report, "lost_ns")}
    assert found == pytest.approx(model_job.delay_costs(run), abs=1)
    waits = sum(report["job"]["wait_ns"].values())
    assert sum(found.values()) == pytest.approx(waits, abs=len(found))


def test_even_load_predicts_the_job_whose_work_is_shared_out(build, tmp_path):
    everyone = [0, 1, 2, 3]
    body = [
        model_job.Step("barrier", 10, everyone, [100, 900, 300, 300], 50),
        model_job.Step("bcast", 11, everyone, [800, 0, 0, 400], 70),
    ]
    even = [replace(step, work=[sum(step.work) // 4] * 4) for step in body]
    run, even_run = (model_job.run(steps * 20, 4, lambda step: step.cost) for steps in (body, even))
    report = report_of(build, model_job.write_trace(body * 20, run, tmp_path / "trace"))
    assert report["what_if"]["even_load_ns"] == even_run.length < run.length


def test_even_load_ends_an_imbalance_that_moves_from_rank_to_rank(build, scene):
    for late in range(3):
        start = 1000 * late
        times = [(start + (900 if rank == late else 0), start + 1000) for rank in range(3)]
        scene.collective("Barrier", times, 10)
    report = report_of(build, finished(scene, 3000, 3000, 3000))
    assert (report["efficiency"]["load_balance"], report["what_if"]["even_load_ns"]) == (1, 1200)


def test_gains_hold_when_collectives_end_in_another_order_than_they_begin(build, tmp_path):
    scene = started(Scene(tmp_path / "trace", 4))
    for line, members, times in [(10, (0, 1), (100, 100, 5000)), (11, (2, 3), (200, 900, 1000))]:
        scene.world = scene.comm(f"pair {line}", *members)
        for rank, start in zip(members, times, strict=False):
            scene.join(rank, "Barrier", start, times[-1], line)
    report = report_of(build, finished(scene, 7000, 7000, 1000, 1000))
    top = report["findings"][0]
    assert (top["site"]["line"], top["gain_ns"]) == (10, 5000 - 100)


def test_one_slow_iteration_is_named(build, tmp_path):
    steps = []
    for number in range(1, 41):
        stall = 50000 if number == 17 else 0
        steps += [model_job.Step("large", 10, [0, 1], [100, 100], 10)] * 3
        steps.append(model_job.Step("large", 20, [2, 1], [330 + stall, 0], 10))
        steps.append(model_job.Step("barrier", 30, [0, 1, 2], [110, 100, 100], 60))
        if number % 10 == 0:
            steps.append(model_job.Step("bcast", 40, [0, 1, 2], [0, 0, 0], 5))
    run = model_job.run(steps, 3, lambda step: step.cost)
    report = report_of(build, model_job.write_trace(steps, run, tmp_path / "trace"))
    iterations = report["iterations"]
    assert (iterations["count"], iterations["median_ns"]) == (40, 500)
    (slow,) = iterations["slow"]
    assert (slow["number"], slow["ns"], slow["culprit_rank"]) == (17, 50500, 2)
    assert slow["culprit_site"]["line"] == report["root_causes"][0]["site"]["line"] == 20


def test_phases_count_a_range_inside_its_namesake_once(build, scene):
    def solve(rank, work):
        def inner():
            scene.call(rank, "solve", 10, 20)
            scene.call(
                rank, "halo", work, 1000, inside=lambda: scene.call(rank, "MPI_Pack", work, 990)
            )

        scene.call(rank, "solve", 0, 1000, inside=inner)

    for rank, work in enumerate((290, 890, 590)):
        solve(rank, work)
    scene.call(0, "halo", 1000, 1100)
    phases = report_of(build, finished(scene, 1100, 1100, 1100))["phases"]
    keys = ("name", "count", "ns", "longest_ns", "calls", "mpi_ns")
    assert [tuple(map(phase.get, keys)) for phase in phases] == [
        ("solve", 3, 3000, 1000, 3, 1200),
        ("halo", 4, 1330, 710, 3, 1200),
    ]
    efficiency = phases[0]["efficiency"]
    assert (efficiency["parallel"], efficiency["communication"]) == (0.6, 0.9)


def test_past_the_limit_on_memory_only_the_history_is_lost(build, scene):
    whole = report_of(build, chain(scene))
    outcomes = []
    for limit in range(0, 2000, 50):
        report = report_of(build, scene.folder, f"--history-limit={limit}")
        if report != whole:
            assert "raise --history-limit" in report["notes"][0]
            assert report["root_causes"] is report["what_if"] is report["critical_path"] is None
            assert report["efficiency"]["parallel"] == whole["efficiency"]["parallel"]
            assert [f["text"] for f in report["findings"]] == [f["text"] for f in whole["findings"]]
            assert {finding["gain_ns"] for finding in report["findings"]} == {None}
        outcomes.append(report == whole)
    assert outcomes == sorted(outcomes) and set(outcomes) == {False, True}


@pytest.mark.parametrize(
    ("gap", "known"),
    [
        ("PARTIAL", {"efficiency", "what_if", "critical_path", "root_causes"}),
        ("CAPPED", {"efficiency", "root_causes"}),
        ("PAUSED", set()),
        ("FILTERED", set()),
    ],
)
def test_a_trace_with_gaps_gives_what_can_be_known(build, tmp_path, gap, known):
    report = report_of(build, chain(started(Scene(tmp_path / "trace", 3, gap))))
    keys = ("efficiency", "what_if", "critical_path", "root_causes")
    assert {key for key in keys if report[key] is not None} == known
    assert len(known) == len(keys) or "what-if" in " ".join(report["notes"])


def test_advice_is_not_what_the_program_does_already(build, scene):
    world = scene.world
    scene.call(0, "MPI_Isend", 0, 10, 10, [("mpi_isend", 1, world, 0, LARGE, 1)])
    scene.call(0, "MPI_Wait", 10, 900, 11, last=[("mpi_isend_complete", 1)])
    scene.call(1, "MPI_Irecv", 800, 810, 12, [("mpi_irecv_request", 1)])
    scene.call(1, "MPI_Wait", 810, 900, 13, last=[("mpi_irecv", 0, world, 0, LARGE, 1)])
    scene.call(2, "MPI_Irecv", 0, 10, 14, [("mpi_irecv_request", 1)])
    scene.call(2, "MPI_Wait", 10, 1000, 15, last=[("mpi_irecv", 1, world, 0, 8, 1)])
    scene.send(1, 2, 990, 995, 16)
    report = report_of(build, scene.close())
    for kind in ("late_sender", "late_receiver"):
        assert "MPI_I" not in finding_of(report, kind)["advice"]


def test_findings_count_no_time_twice_and_predict_their_gain(build, scene):
    scene.collective("Allreduce", [(100, 700), (600, 700), (200, 700)], 10)
    scene.collective("Allreduce", [(800, 1800), (1700, 1800), (800, 1800)], 11)
    report = report_of(build, finished(scene, 1800, 1800, 1800))
    assert sum(finding["lost_ns"] for finding in report["findings"]) == report["job"]["mpi_ns"]
    wait = report["findings"][0]
    assert (wait["kind"], wait["site"]["line"], wait["lost_ns"]) == ("collective_wait", 11, 1800)
    assert wait["advice"].endswith("before app.c:11, starting with rank 1's.")
    assert wait["gain_ns"] == 1000 - 400
    late = wait["worst_culprit"]
    assert (late["rank"], late["start_ns"] - wait["worst_call"]["start_ns"]) == (1, 900)
    assert [f["gain_ns"] for f in report["findings"] if f["kind"] == "mpi_time"] == [100, 100]


def test_waits_that_mpi_itself_causes_are_not_laid_to_uneven_work(build, scene):
    scene.call(0, "MPI_File_write", 10, 800, 10)
    scene.collective("Barrier", [(800, 900), (0, 900), (0, 900)], 11)
    report = report_of(build, finished(scene, 900, 900, 900))
    assert "starting with" not in finding_of(report, "collective_wait")["advice"]


def test_each_wait_is_laid_to_its_own_cause(build, scene):
    report = report_of(build, two_steps(scene))
    advice = {
        f["site"]["line"]: (f["advice"], f["gain_ns"])
        for f in report["findings"]
        if f["kind"] == "collective_wait"
    }
    assert advice == {
        line: (
            f"Even out the work before app.c:{line}, starting with rank {rank}'s.",
            gain,
        )
        for line, rank, gain in [(10, 0, 900 - 367), (1010, 1, 800 - 400)]
    }


@pytest.mark.parametrize("second_pair", [(500, 100), (300, 300)])
def test_ranks_that_finish_early_are_an_imbalance(build, tmp_path, second_pair):
    scene = started(Scene(tmp_path / "trace", 4))
    for members, works in [((0, 1), (900, 900)), ((2, 3), second_pair)]:
        scene.world = scene.comm(str(members), *members)
        for rank, work in zip(members, works, strict=True):
            scene.join(rank, "Barrier", work, max(works), 10)
    top, *others = report_of(build, finished(scene, 900, 900, *[max(second_pair)] * 2))["findings"]
    assert (top["kind"], top["culprit_rank"], top["gain_ns"]) == ("imbalance", 0, 900 - 600)
    assert top["lost_ns"] + sum(finding["lost_ns"] for finding in others) == 1200
    assert not any(finding["gain_ns"] for finding in others)


def test_a_collective_waits_for_the_rank_that_comes_back_to_it_last(build, scene):
    for rank, back in enumerate((200, 200, 800)):
        scene.call(rank, "MPI_Iallreduce", 0, 0, 10, [("non_blocking_collective_request", 1)])
        end = ("non_blocking_collective_complete", ALLREDUCE, scene.world, NO_ROOT, 4, 4, 1)
        scene.call(rank, "MPI_Wait", back, 810, 11, last=[end])
    report = report_of(build, finished(scene, 810, 810, 810))
    top = report["findings"][0]
    assert (top["kind"], top["lost_ns"], top["culprit_rank"]) == ("collective_wait", 1200, 2)
    assert top["gain_ns"] == 810 - report["what_if"]["even_load_ns"] == 400


@pytest.mark.parametrize(("end", "waits"), [(810, 700), (1500, 0)])
@pytest.mark.parametrize("away", ["sender", "receiver"])
def test_a_large_message_waits_for_the_rank_that_is_away(build, scene, away, end, waits):
    backs = (800, 100) if away == "sender" else (100, 800)
    scene.call(0, "MPI_Isend", 0, 0, 10, [("mpi_isend", 1, scene.world, 0, LARGE, 1)])
    scene.call(0, "MPI_Wait", backs[0], end, 11, last=[("mpi_isend_complete", 1)])
    scene.call(1, "MPI_Irecv", 0, 0, 12, [("mpi_irecv_request", 1)])
    scene.call(1, "MPI_Wait", backs[1], end, 13, last=[("mpi_irecv", 0, scene.world, 0, LARGE, 1)])
    report = report_of(build, finished(scene, end, end, end))
    assert waits_of(report["job"]) == ({f"late_{away}": waits} if waits else {})


def test_a_late_start_is_blamed_and_not_the_wait_that_follows_it(build, scene):
    for rank, second in enumerate((10, 800, 10)):
        for request, start in [(1, 0), (2, second)]:
            begin = ("non_blocking_collective_request", request)
            scene.call(rank, "MPI_Iallreduce", start, start, 10 + request, [begin])
        end = ("non_blocking_collective_complete", ALLREDUCE, scene.world, NO_ROOT, 4, 4)
        scene.call(rank, "MPI_Waitall", second + 50, 851, 13, last=[(*end, 1), (*end, 2)])
    top = report_of(build, finished(scene, 851, 851, 851))["findings"][0]
    assert (top["culprit_rank"], top["culprit_site"]["line"], top["lost_ns"]) == (1, 12, 2 * 740)


def test_an_idle_master_gets_its_share_of_the_work(build, scene):
    for end in range(600, 6001, 600):
        scene.receive(0, 1, end - 600 + (end == 6000), end, 11)
        scene.receive(0, 2, end, end, 11)
        for worker in (1, 2):
            scene.send(worker, 0, end, end, 10)
    report = report_of(build, finished(scene, 6000, 6000, 6000))
    assert report["what_if"]["even_load_ns"] == pytest.approx(4000, rel=0.1)


def test_an_inner_loop_makes_no_slow_iterations(build, scene):
    moment = 0
    for number in range(1, 11):
        for work in (9000 if number == 6 else 1000, 0, 0):
            moment += work + 10
            scene.collective("Barrier", [(moment - 10, moment)] * 3, 10)
    iterations = report_of(build, finished(scene, *[moment] * 3))["iterations"]
    assert (iterations["count"], iterations["median_ns"]) == (10, 1030)
    assert [slow["number"] for slow in iterations["slow"]] == [6]


def test_a_note_says_when_polling_passes_for_work(build, scene):
    scene.call(0, "MPI_Test", 0, 1000, 10, polling_time=100)
    notes = report_of(build, finished(scene, 1000, 1000, 1000))["notes"]
    assert any(note.startswith("30.0% of the ranks' time lies between") for note in notes)


def test_load_balance_between_and_within_nodes(build, tmp_path):
    scene = started(Scene(tmp_path / "trace", 4, nodes=2))
    scene.collective("Barrier", [(work, 1000) for work in (100, 300, 400, 800)], 10)
    report = report_of(build, finished(scene, *[1000] * 4))
    assert report["node_balance"] == pytest.approx({"between": 400 / 600, "within": 600 / 800})


def two_steps(scene):
    """Rank 0 is late in `setup`, and rank 1 in `solve`."""
    for name, start, works in (("setup", 0, (900, 100, 100)), ("solve", 1000, (200, 800, 200))):
        for rank, work in enumerate(works):
            barrier = partial(scene.join, rank, "Barrier", start + work, start + 1000, 10 + start)
            scene.call(rank, name, start, start + 1000, inside=barrier)
    return finished(scene, 2000, 2000, 2000)


@pytest.mark.parametrize("flags", [["--phase=solve"], ["--from=1.5e-6", "--to=2.5e-6"]])
def test_a_selection_limits_the_figures(build, scene, flags):
    report = report_of(build, two_steps(scene), *flags)
    assert [site["line"] for site in report["sites"] if site["mpi_ns"]] == [1010]
    job = report["job"]
    assert (job["run_ns"], job["mpi_ns"], waits_of(job)) == (1000, 1800, {"collective": 1200})
    assert causes_of(report, "lost_ns") == [(1, 1010, 1200)]
    assert path_of(report) == {1010: (1, 800, 200)}
    assert report["efficiency"]["load_balance"] == 0.5
    assert report["what_if"]["even_load_ns"] == 400 + 200


def test_a_call_at_the_edge_of_a_stretch_counts_with_its_part(build, scene):
    report = report_of(build, two_steps(scene), "--to=1e-6")
    assert (report["job"]["mpi_ns"], waits_of(report["job"])) == (800, {"collective": 800})


def test_an_unknown_phase_is_refused(build, scene):
    done = build.mpiferry("report", two_steps(scene), "--phase=solver")
    assert (done.returncode, done.stdout, "'solver'" in done.stderr) == (1, "", True)
