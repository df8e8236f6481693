"""Finds the files that a script cannot run without."""

import re

from pulumi_ray.formats.pip import installs_in
from pulumi_ray.formats.script import statements

_RUNS_SCRIPT = re.compile(
    r"(?:sudo )?(?:(?:(?:ba)?sh|source|python[\d.]*) |(?=\./))([\w./~-]+\.(?:sh|py))\b"
)


def files_read(script: str) -> list[str]:
    """Returns the other scripts that the script runs, and the files that pip reads."""
    scripts = [match[1] for match in map(_RUNS_SCRIPT.match, statements(script)) if match]
    return [*scripts, *(path for install in installs_in(script) for path in install.files)]
