"""Runs make on the existing build, in ways that build nothing."""

import shutil
import subprocess

import pytest
from harness import ROOT, Build, Word


def require_tool(name: str) -> str:
    return shutil.which(name) or pytest.skip(f"needs {name}")


def make(build: Build, *arguments: Word) -> subprocess.CompletedProcess[str]:
    require_tool("make")
    if not (build.path / "choices.mk").exists():
        pytest.skip("needs the whole build folder, on the machine that built it")
    words = ["make", "-s", "-C", str(ROOT), f"BUILD={build.path}", "--old-file=installable"]
    return build.run("env", "-u", "MAKEFLAGS", "-u", "MPICC", "-u", "DESTDIR", *words, *arguments)
