"""The folders depend on each other one way only, as docs/developers/architecture.md says."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOT

# A folder may use the rows above its own. Those of one row do not use each other.
ROWS = [
    ["include"],
    ["common"],
    ["trace"],
    *(
        [f"intercept/{name}"]
        for name in ["loader", "layout", "cuda", "copy", "mpi", "core", "node"]
    ),
    [f"intercept/{name}" for name in ["p2p", "coll", "rma", "io", "stream"]],
    ["intercept/calls"],
]
MAY_USE = {
    folder: {folder, *(below for row in ROWS[:index] for below in row)}
    for index, row in enumerate(ROWS)
    for folder in row
}
MAY_USE["analysis"] = {"common", "analysis"}
FOLDERS = list(MAY_USE)[1:]


def folder_of(path: Path) -> str:
    return "/".join(path.parts[: 2 if path.parts[0] == "intercept" else 1])


def test_every_folder_of_the_library_has_its_row():
    found = {folder_of(path.relative_to(ROOT)) for path in ROOT.glob("intercept/*/**/*.[ch]")}
    assert found == {folder for folder in MAY_USE if folder.startswith("intercept/")}


@pytest.mark.parametrize("folder", FOLDERS)
def test_includes_follow_the_order(folder):
    includes = [
        (source.name, header)
        for pattern in ("*.[ch]", "*.cu")
        for source in (ROOT / folder).rglob(pattern)
        for header in re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE)
        if (ROOT / header).exists()
    ]
    assert includes
    assert [pair for pair in includes if folder_of(Path(pair[1])) not in MAY_USE[folder]] == []


def symbols_of(path: Path, which: str) -> list[str]:
    command = ["nm", "--extern-only", "--just-symbols", which, str(path)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_symbols_follow_the_order(build, mpi):
    """So no cycle of objects crosses folders, however a symbol came to be declared."""
    objects = {
        path: folder_of(path.relative_to(top))
        for top in (build.path / "obj", build.path / f"obj-{mpi}")
        for folder in FOLDERS
        for path in (top / folder).rglob("*.o")
        if (ROOT / path.relative_to(top)).with_suffix(".c").exists()
    }
    if not objects:
        pytest.skip("needs the build's object files")
    homes: dict[str, set[str]] = {}
    for path, folder in objects.items():
        for symbol in symbols_of(path, "--defined-only"):
            homes.setdefault(symbol, set()).add(folder)
    uses = [
        (folder, path.name, symbol)
        for path, folder in objects.items()
        for symbol in symbols_of(path, "--undefined-only")
        if symbol in homes
    ]
    assert set(objects.values()) == set(FOLDERS)
    assert [use for use in uses if not homes[use[2]] & MAY_USE[use[0]]] == []
