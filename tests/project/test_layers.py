"""Includes point one way, as docs/architecture.md says."""

import re

import pytest
from harness import ROOT

BOTTOM_UP = [
    "include",
    "common",
    "trace",
    "intercept/loader",
    "intercept/cuda",
    "intercept/mpi",
    "intercept/stage",
    "intercept/onesided",
    "intercept/calls",
]
MAY_INCLUDE = {layer: BOTTOM_UP[: i + 1] for i, layer in enumerate(BOTTOM_UP)}
MAY_INCLUDE["analysis"] = ["common", "analysis"]


@pytest.mark.parametrize("layer", list(MAY_INCLUDE)[1:])
def test_a_layer_includes_none_above_it(layer):
    includes = [
        (str(source.relative_to(ROOT)), header)
        for pattern in ("*.[ch]", "*.cu")
        for source in (ROOT / layer).rglob(pattern)
        for header in re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE)
        if (ROOT / header).exists()
    ]
    allowed = tuple(f"{folder}/" for folder in MAY_INCLUDE[layer])
    assert includes
    assert [(source, header) for source, header in includes if not header.startswith(allowed)] == []
