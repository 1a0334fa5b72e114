"""docs/calls.md lists the calls that the layer has."""

import re
import shutil
import sys

import pytest
from harness import ROOT

PAGE = ROOT / "docs/calls.md"


def test_the_page_is_current(build):
    made = build.run(sys.executable, "-B", ROOT / "intercept/mpi/calls_page.py")
    cure = "run: python3 -B intercept/mpi/calls_page.py >docs/calls.md"
    assert (made.stderr, made.stdout) == ("", PAGE.read_text()), cure


@pytest.mark.skipif(shutil.which("nm") is None, reason="needs nm")
def test_the_page_has_every_call_that_the_library_exports(build, mpi):
    symbols = build.run("nm", "-D", "--defined-only", build.library(mpi)).stdout
    exported = set(re.findall(r" MPIX?_(\w+?)(?:_c)?$", symbols, re.MULTILINE))
    assert len(exported) > 150
    assert exported - set(re.findall(r"`MPIX?_(\w+)`", PAGE.read_text())) == set()
