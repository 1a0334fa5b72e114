"""Files and windows on communicators that reach into a job with or without the layer."""

import pytest
from harness import Job
from staging_jobs import run_verified
from traces import verify

pytestmark = pytest.mark.cuda

# The components of Open MPI that share memory do not work between jobs.
BETWEEN_JOBS = {"OMPI_MCA_osc": "pt2pt", "OMPI_MCA_sharedfp": "^sm"}
ALIKE = "all_memory_is_of_the_chosen_kind"


@pytest.fixture(scope="session")
def can_spawn() -> dict[str, bool]:
    return {}


@pytest.fixture
def parents(job: Job, can_spawn: dict[str, bool]) -> Job:
    if job.mpi not in can_spawn:
        plain = job.run(
            "other_job", ALIKE, "--memory=host", layer=None, env=BETWEEN_JOBS, check=False
        )
        can_spawn[job.mpi] = plain.returncode == 0
    if not can_spawn[job.mpi]:
        pytest.skip("this MPI cannot spawn, or cannot share files and windows between jobs")
    return job


@pytest.mark.parametrize("record", ["trace", "off"])
def test_gpu_windows_with_children_that_have_the_layer(parents, record):
    flags = ["--record", record, "--short-cuts", "off"]
    if record == "trace":
        run_verified(parents, "other_job", ALIKE, flags=flags, env=BETWEEN_JOBS)
    else:
        result = parents.run("other_job", ALIKE, flags=flags, env=BETWEEN_JOBS)
        assert f"ok {ALIKE}\n" in result.rank_stdout[0]


@pytest.mark.parametrize("child", ["bare", "unlike"])
def test_children_that_cannot_take_part_get_none_of_the_layers_traffic(parents, child):
    case = "only_gpu_memory_in_a_window_is_refused"
    result = parents.run("other_job", case, f"--child={child}", env=BETWEEN_JOBS)
    assert f"ok {case}\n" in result.rank_stdout[0]
    assert "ranks of another job that is not known to run under mpiferry" in result.rank_stderr[0]
    verify(parents.build, result.trace)
