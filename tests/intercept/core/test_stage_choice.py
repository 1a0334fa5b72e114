"""What --stage stages: by family, with no result from doctor, and with sound and unsound ones."""

import re

import pytest
from doctor_jobs import (
    FIRST_CALLS,
    UNPROBED_CALLS,
    passed_on,
    paths_by_call,
    run_doctor,
    state_of,
    try_doctor,
)
from staging_jobs import run_verified
from traces import properties

pytestmark = pytest.mark.sim

PROBED_CALLS = [case for case, _ in FIRST_CALLS.values()]
PROBED_CALLS += ["Ssend_of_a_derived_type", "Gather_of_a_derived_host_type", "File_write_at"]
FEW = ["Send", "Bcast", "Allreduce"]
TRUSTED = {"Send", "Bcast"}
ONLY_ONCE = ["sh", "-c", 'mkdir once && exec "$@"', "sh"]


def run(job, cases, *arguments, env=None, **options):
    """On managed memory, which the real MPI behind the boastful one can use."""
    preload = [job.program("libboastful_mpi.so")]
    words = ["single_calls", "--memory=managed", *cases, *arguments]
    result = job.run(
        *words, layer="preload", preload=preload, env=state_of(job) | (env or {}), **options
    )
    assert re.findall(r"^ok (\w+)", result.stdout, re.MULTILINE) == cases
    return result


def reason_of(result):
    return properties(result.trace)["MPIFERRY::STAGING"]


def save_a_result_in_which_all_works(job):
    """Doctor makes the file, but only one job of it may start. Editing is quicker than probing."""
    real = job.launcher
    job.launcher = [*ONLY_ONCE, *real]
    path = run_doctor(job, preload=[job.program("libboastful_mpi.so")]).saved
    job.launcher = real
    path.write_text(path.read_text().replace("untried", "works"))
    return path


def test_with_no_result_only_messages_and_blocking_collectives_are_trusted(job):
    cases = PROBED_CALLS + UNPROBED_CALLS
    result = run(job, cases)
    assert passed_on(result, cases) == TRUSTED
    assert reason_of(result).endswith("; left to the MPI: point-to-point, collectives")
    assert "has no result" in reason_of(result)
    paths = paths_by_call(result)
    assert paths["Ssend"] == paths["Bsend"] == {"pinned"}, "no message may take a short cut"
    assert paths["Allreduce"] == {"shared"}


def test_what_the_probe_does_not_try_is_staged_whatever_it_found(job):
    save_a_result_in_which_all_works(job)
    cases = PROBED_CALLS + UNPROBED_CALLS
    assert passed_on(run(job, cases), cases) == set(PROBED_CALLS)
    converted = run(job, ["File_write_at"], "--representation=external32")
    assert passed_on(converted, ["File_write_at"]) == set()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("Reductions, IO", {"Send", "Bcast", "Put", "Pack"}),
        ("atomics", {"Send", "Bcast", "Allreduce", "Pack"}),
        ("auto,point-to-point", {"Bcast"}),
        ("no-reductions", {"Send", "Bcast", "Allreduce"}),
        ("always,no-other", {"Pack"}),
    ],
)
def test_the_user_chooses_by_family(any_job, value, expected):
    cases = [*FEW, "Put", "Pack"]
    result = run(any_job, cases, env={"MPIFERRY_STAGE": value})
    assert passed_on(result, cases) == expected
    assert value.lower().replace(" ", "") in reason_of(result).partition("--stage")[2]


@pytest.mark.parametrize(
    "value", ["auto,always", "io,no-io", "put-get,no-atomics", "io,", "no-auto"]
)
def test_a_bad_choice_is_refused(build, value):
    done = build.mpiferry("run", "--stage", value, "true")
    assert done.returncode == 2 and "the families are point-to-point, " in done.stderr


def test_what_one_rank_stages_all_do(any_job):
    cases = [*FEW, "Put"]
    choices = {0: {"MPIFERRY_STAGE": "never"}, 1: {"MPIFERRY_STAGE": "point-to-point,put-get"}}
    result = run(any_job, cases, rank_env=choices)
    assert passed_on(result, cases) == {"Bcast", "Allreduce"}
    assert reason_of(result).startswith("on: --stage never, but another rank stages more")


def test_a_result_may_be_edited_by_hand(any_job):
    path = save_a_result_in_which_all_works(any_job)
    text = re.sub(r"(?m)^collectives +pool.*\n", "", path.read_text())
    text = re.sub(r"(?m)^(point-to-point +managed) +works", "\\1\tCrashes", text)
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", " # note\r\n\r\n").strip().encode())
    result = run(any_job, FEW)
    assert passed_on(result, FEW) == {"Bcast", "Allreduce"}
    assert "collectives (not pool or VMM memory)" in reason_of(result)
    assert "warning" not in result.stderr


def test_an_unusable_result_stages_everything(any_job):
    path = save_a_result_in_which_all_works(any_job)
    sound = path.read_text()
    for text, flaw in [
        ("", "has no format line"),
        (sound[:-4], "is damaged in line"),
        (sound + sound.splitlines()[-1], "is damaged in line"),
        (sound + "\0", "cannot be read as text"),
        (sound + "\n" * 65536, "is larger than 64 KiB"),
        (sound.replace("format 1", "format 2"), "has format 2"),
        (sound.replace("key ", "key 0"), "another MPI or other settings"),
    ]:
        path.write_text(text)
        result = run(any_job, FEW)
        assert passed_on(result, FEW) == set(), flaw
        assert flaw in reason_of(result)
        assert result.stderr.count("run `mpiferry doctor` again") == 1


def test_a_result_from_other_circumstances_counts_only_for_its_faults(any_job):
    path = save_a_result_in_which_all_works(any_job)
    sound = re.sub(r"(?m)^(collectives +device) +works", r"\1 hangs", path.read_text())
    for text, env, cause in [
        (sound.replace("driver ", "driver 1"), {}, "the GPU driver has changed"),
        (sound.replace("nodes 1", "nodes 2"), {}, "no ranks that share a node"),
        (sound, {"MPIFERRY_OFF_NODE": "on"}, "no ranks on different nodes"),
        (sound, {"UCX_RNDV_THRESH": "4096"}, "only with other settings"),
    ]:
        path.write_text(text)
        result = run(any_job, FEW, env=env)
        assert passed_on(result, FEW) == {"Send"}, cause
        assert cause in reason_of(result)


def test_a_result_that_does_not_fit_the_job_hides_no_fault_under_other_settings(any_job):
    path = save_a_result_in_which_all_works(any_job)
    sound = path.read_text()
    other = path.with_stem(path.stem[:-16] + "0" * 16)
    faulty = re.sub(r"(?m)^(collectives +device) +works", r"\1 hangs", sound)
    other.write_text(faulty.replace(path.stem, other.stem))
    assert passed_on(run(any_job, FEW), FEW) == set(FEW)
    assert passed_on(run(any_job, FEW, env={"MPIFERRY_OFF_NODE": "on"}), FEW) == {"Send"}
    path.write_text(sound.replace("driver ", "driver 1"))
    assert passed_on(run(any_job, FEW), FEW) == {"Send"}


def test_doctor_warns_before_it_forgets_faults_between_nodes(any_job):
    path = save_a_result_in_which_all_works(any_job)
    text = re.sub(r"(?m)^(collectives +device) +works", r"\1 hangs", path.read_text())
    path.write_text(text.replace("nodes 1", "nodes 2"))
    (any_job.folder / "once").rmdir()
    any_job.launcher = [*ONLY_ONCE, *any_job.launcher]
    done = try_doctor(any_job, preload=[any_job.program("libboastful_mpi.so")])
    assert done.returncode == 0 and "found faults with ranks on different nodes" in done.stderr


def test_launcher_options_are_in_the_key_and_the_size_of_the_job_is_not(job):
    plain = job.launcher
    option = (
        ["--mca", "coll", "^han"] if job.mpi == "openmpi" else ["-genv", "UCX_RNDV_THRESH", "4096"]
    )
    job.launcher = [*plain, *option]
    path = save_a_result_in_which_all_works(job)

    def reason(ranks):
        preload = [job.program("libboastful_mpi.so")]
        options = {"layer": "preload", "preload": preload, "env": state_of(job), "ranks": ranks}
        return reason_of(run_verified(job, "ring", "--memory=host", **options))

    assert str(path) in reason(3)
    job.launcher = plain
    assert "has no result" in reason(2)


@pytest.mark.parametrize(
    "value", ["always,no-point-to-point", "always,no-collectives,no-reductions"]
)
def test_staged_and_unstaged_calls_mix(any_job, value):
    arguments = ["transfers", "exchanges", "all_collectives", "--draws=150", "--memory=managed"]
    any_job.run("draws", *arguments[:-1], "--memory=host", "--write=.", layer=None)
    run_verified(any_job, "draws", *arguments, "--compare=.", flags=["--stage", value])
