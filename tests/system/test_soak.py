"""Long runs of mixed operations. tests/programs/soak/ checks each payload and its own footprint."""

import pytest
from staging_jobs import paths_of, run_verified

pytestmark = pytest.mark.sim

MPS = {"CUDA_SIM_MPS": "1"}


def test_a_short_soak(any_job):
    cases = ["mixed_operations", "generations_of_communicators"]
    cases += ["--operations=6000"]
    result = run_verified(any_job, "soak", *cases, ranks=4, env=MPS, flags=["--short-cuts", "on"])
    assert paths_of(result) >= {"shared", "mapped", "pinned", "mailbox"}


@pytest.mark.exhaustive
def test_ten_million_operations(job):
    """Past its limit the trace keeps totals, so both kinds of recording are soaked."""
    arguments = ["mixed_operations", "--operations=10000000"]
    flags = ["--trace-limit", "64M"]
    result = job.run("soak", *arguments, ranks=4, flags=flags, env=MPS, timeout=7200)
    assert result.rank_stdout[0].endswith("ok mixed_operations\n")
    assert job.build.mpiferry("check", result.trace).returncode == 0
    print(result.stdout)
