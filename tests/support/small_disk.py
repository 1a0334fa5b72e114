"""A file system of a test's own, which it can fill."""

from pathlib import Path

import pytest
from harness import Build, Word


def on_small_disk(build: Build, folder: Path, options: str, then: str = "true") -> list[Word]:
    """Words that run a command with a tmpfs at `folder`/disk, and copy that to `folder`/saved."""
    (folder / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-c"]
    script = f"mount -t tmpfs -o {options} none disk"
    if build.run(*mount, script, cwd=folder).returncode != 0:
        pytest.skip("cannot mount a small file system in a namespace here")
    return [*mount, f'{script} && {{ ({then} && "$@"); s=$?; cp -a disk saved; exit $s; }}', "sh"]
