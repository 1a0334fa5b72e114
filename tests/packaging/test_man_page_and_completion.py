"""The man page and bash's completion know all that the command's help does."""

import re
from pathlib import Path

import pytest
from harness import Build
from installation import require_tool


def shared(build: Build, name: str) -> Path:
    path = build.path / "share" / name
    if not path.exists():
        pytest.skip("needs the build's share/")
    return path


def flags_in_help(build: Build) -> dict[str, set[str]]:
    commands = re.findall(r"^  mpiferry (\w+)", build.mpiferry("--help").stdout, re.MULTILINE)
    pattern = re.compile(r"^  (?:-\w, )?(--[\w-]+)", re.MULTILINE)
    return {name: set(pattern.findall(build.mpiferry(name, "--help").stdout)) for name in commands}


def test_the_man_page_has_every_command_flag_and_variable(build):
    page = shared(build, "man/man1/mpiferry.1")
    done = build.run(require_tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", page)
    assert (done.returncode, done.stderr) == (0, "")
    sections = dict(re.findall(r"^   (\w+)\n((?: {4}.*\n|\n)*)", done.stdout, re.MULTILINE))
    for command, flags in flags_in_help(build).items():
        assert flags <= set(re.findall(r"--[\w-]+", sections[command])), command
    settings = re.findall(r"^(\w+)=.*\n.*\n +(.*)", build.mpiferry("settings").stdout, re.MULTILINE)
    assert len(settings) > 10
    words = " ".join(done.stdout.split())
    for variable, help in settings:
        assert f" {variable} " in words
        assert help.replace("`", "") in words


def offers(build: Build, folder: Path, *words: str) -> set[str]:
    script = """. "$0"; COMP_WORDS=(mpiferry "$@"); COMP_CWORD=$#
        _mpiferry; for offer in "${COMPREPLY[@]}"; do echo "$offer"; done"""
    completion = shared(build, "bash-completion/completions/mpiferry")
    done = build.run("bash", "-c", script, completion, *words, cwd=folder)
    assert done.stderr == ""
    return set(done.stdout.splitlines())


def test_every_command_and_flag_is_offered(build, tmp_path):
    commands = flags_in_help(build)
    assert offers(build, tmp_path, "") == {*commands, "--help", "--version"}
    for command, flags in commands.items():
        assert offers(build, tmp_path, command, "--") == {*flags, "--help"}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("run --record ", {"trace", "summary", "off"}),
        ("run --record = s", {"summary"}),
        ("run --quiet =", {"on", "off"}),
        ("run --stage auto,red", {"auto,reductions"}),
        ("run --record-calls io,coll", {"io,collective"}),
        ("doctor --only at", {"atomics"}),
        ("run -o ", {"a trace"}),
        ("recover x -o a", {"a trace"}),
        ("report --json ", {"a trace"}),
        ("report x --html a", {"a trace", "app"}),
        ("run --quiet on --sync = none --mp", {"--mpi"}),
        ("run --quiet ./ap", {"./app"}),
        ("run -- ./ap", {"./app"}),
        ("run ./app --rec", set()),
        ("settings ", set()),
    ],
)
def test_values_paths_and_programs_are_offered(build, tmp_path, typed, expected):
    (tmp_path / "a trace").mkdir()
    (tmp_path / "app").touch(0o755)
    assert offers(build, tmp_path, *typed.split(" ")) == expected
