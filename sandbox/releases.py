"""The code of earlier releases, from this repository's history."""

import subprocess
from pathlib import Path

from sandbox.tools import CHECKOUT, UnavailableError

COMMITS = {"0.1.0": "5d22c10", "0.2.0": "a62a87f"}


def python_path(release: str, folder: Path) -> str:
    """Unpack a release. A stack that has the result as its PYTHONPATH runs that code."""
    command = ["git", "archive", COMMITS[release], "components"]
    archive = subprocess.run(command, cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        raise UnavailableError(f"this checkout's history lacks the release {release}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return str(folder / "components")
