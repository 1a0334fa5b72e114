"""An MPS daemon of our own. Only jobs that are given its variables find it."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping

CONTROL = "nvidia-cuda-mps-control"
TIME_LIMIT = 30


def tell(variables: Mapping[str, str], order: str) -> str:
    return subprocess.run(
        [CONTROL],
        env={**os.environ, **variables},
        input=f"{order}\n",
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT,
        check=False,
    ).stdout


def has_served(variables: Mapping[str, str]) -> bool:
    """A client that cannot reach the daemon runs without MPS, and says nothing."""
    return any(word.isdigit() for word in tell(variables, "get_server_list").split())


@contextlib.contextmanager
def daemon() -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="mps-", ignore_cleanup_errors=True) as folder:
        variables = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        try:
            subprocess.run(
                [CONTROL, "-d"],
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=TIME_LIMIT,
                check=True,
            )
            yield variables
        finally:
            tell(variables, "quit")
