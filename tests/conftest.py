"""Options, markers and fixtures. The same built programs run on either driver and launcher."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from harness import MPIS, ROOT, Build, Job
from rehearsal import Rehearsal

BUILD = pytest.StashKey[Build]()
EXIT_SKIPPED = 77
UNIT_TESTS_FOR_ANY_DRIVER = {"test_signal"}  # the others need the simulated one
FOLDERS_WITH_CUDA = ("cuda", "copy", "sim")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("mpiferry").addoption
    add("--build", default=str(ROOT / "build"), help="the folder that `make checks` filled")
    add("--driver", choices=["sim", "gpu"], default="sim", help="simulated or real CUDA driver")
    add("--mpi", choices=MPIS, action="append", help="only this MPI (default: each that is built)")
    for mpi in MPIS:
        launcher = "mpiexec" if mpi == "abi" else f"mpiexec.{mpi}"
        add(f"--{mpi}-launcher", default=launcher, help=f"starts {mpi} jobs, given -n N")
    add("--rank-wrapper", default="", help="a command around each rank, such as a sanitizer")
    add("--alone", action="store_true", help="nothing else uses the GPU: run the tests marked so")
    add("--exhaustive", action="store_true", help="the long forms of the tests of robustness")
    add(
        "--setting",
        action="append",
        default=[],
        metavar="MPIFERRY_NAME=VALUE",
        help="a variable for every job, unless its test sets the same one",
    )


def settings_of(config: pytest.Config) -> dict[str, str]:
    words = config.getoption("--setting")
    for word in words:
        if not re.fullmatch(r"MPIFERRY_\w+=.*", word):
            raise pytest.UsageError(f"--setting takes MPIFERRY_NAME=VALUE, not {word}")
    return dict(word.split("=", 1) for word in words)


def pytest_configure(config: pytest.Config) -> None:
    path = Path(config.getoption("--build")).resolve()
    if set(str(path)) & set(" :$"):  # the loader would split or expand it in LD_PRELOAD
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        link = Path(folder.name, "build")
        link.symlink_to(path)
        path = link
    config.stash[BUILD] = Build(path, config.getoption("--driver"), settings_of(config))


def build_of(config: pytest.Config) -> Build:
    return config.stash[BUILD]


def mpis_of(config: pytest.Config) -> list[str]:
    built = [mpi for mpi in MPIS if build_of(config).library(mpi).exists()]
    return config.getoption("--mpi") or built or list(MPIS)


class UnitTest(pytest.Item):
    """A C program that needs no MPI job. It passes with 0."""

    def runtest(self) -> None:
        build = build_of(self.config)
        if self.path.parent.name in FOLDERS_WITH_CUDA and not build.has_cuda:
            pytest.skip("needs a build with CUDA")
        program = build.path / self.path.relative_to(ROOT).with_suffix("")
        with tempfile.TemporaryDirectory() as folder:
            simulated = None if self.get_closest_marker("cuda") else True
            done = build.run(program, env=build.environment(simulated), cwd=Path(folder))
        if done.returncode == EXIT_SKIPPED:
            pytest.skip(done.stdout + done.stderr)
        if done.returncode != 0:
            pytest.fail(f"exit status {done.returncode}\n{done.stdout}{done.stderr}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class UnitSource(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        test = UnitTest.from_parent(self, name=self.path.stem)
        if self.path.stem in UNIT_TESTS_FOR_ANY_DRIVER:
            test.add_marker("cuda")
        yield test


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return UnitSource.from_parent(parent, path=file_path) if file_path.match("test_*.c") else None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "mpi" in metafunc.fixturenames:
        metafunc.parametrize("mpi", mpis_of(metafunc.config))


def pytest_runtest_setup(item: pytest.Item) -> None:
    build = build_of(item.config)
    markers = {marker.name for marker in item.iter_markers()}
    if markers & {"cuda", "gpu", "sim"} and not build.has_cuda:
        pytest.skip("needs a build with CUDA")
    if "gpu" in markers and build.driver != "gpu":
        pytest.skip("needs a real GPU (--driver gpu)")
    if "alone" in markers and build.driver == "gpu" and not item.config.getoption("--alone"):
        pytest.skip("needs the GPU to itself (--alone)")
    if "exhaustive" in markers and not item.config.getoption("--exhaustive"):
        pytest.skip("takes long (--exhaustive)")
    if "sim" in markers and build.driver != "sim":
        pytest.skip("needs the simulated driver (--driver sim)")


@pytest.fixture(scope="session")
def build(pytestconfig: pytest.Config) -> Build:
    return build_of(pytestconfig)


@pytest.fixture
def exhaustive(pytestconfig: pytest.Config) -> bool:
    return bool(pytestconfig.getoption("--exhaustive"))


def make_job(config: pytest.Config, mpi: str, folder: Path) -> Iterator[Job]:
    launcher = shlex.split(config.getoption(f"--{mpi}-launcher"))
    if shutil.which(launcher[0]) is None:
        pytest.fail(f"no launcher {launcher[0]}: give --{mpi}-launcher, or another --mpi")
    wrapper = shlex.split(config.getoption("--rank-wrapper"))
    made = Job(build_of(config), mpi, launcher, folder, wrapper)
    yield made
    made.close()


@pytest.fixture
def job(pytestconfig: pytest.Config, mpi: str, tmp_path: Path) -> Iterator[Job]:
    """The test runs once for each MPI."""
    yield from make_job(pytestconfig, mpi, tmp_path)


@pytest.fixture
def any_job(pytestconfig: pytest.Config, tmp_path: Path) -> Iterator[Job]:
    """The test runs once: for what does not depend on the MPI."""
    yield from make_job(pytestconfig, mpis_of(pytestconfig)[0], tmp_path)


@pytest.fixture
def rehearsal(build: Build, tmp_path: Path) -> Rehearsal:
    return Rehearsal(build, tmp_path)


def pytest_unconfigure(config: pytest.Config) -> None:
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or not reporter.stats or hasattr(config, "workerinput"):
        return

    def count(*outcomes: str) -> int:
        return sum(len(reporter.stats.get(outcome, [])) for outcome in outcomes)

    passed, failed, skipped = count("passed"), count("failed", "error"), count("skipped", "xfailed")
    reporter.write_line(f"{passed} passed, {failed} failed, {skipped} skipped")
