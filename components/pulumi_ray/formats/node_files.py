"""The files that a script cannot do without, and those that it fetches."""

import re

from pulumi_ray.formats.pip import installs_in
from pulumi_ray.formats.script import Command, statements

_SCRIPT = re.compile(
    r"(?:sudo )?(?:(?:(?:ba)?sh|source|python[\d.]*) |(?=\./))([\w./~-]+\.(?:sh|py))\b"
)
_DESTINATION = re.compile(
    r"(?:git clone|aws s3 (?:cp|sync))(?: \S+)*? \S+[:@]\S+(?: -\S+)* ([^-\s]\S*)"
    r"|(?:curl .*-\w*o|wget .*-\w*[OP]) (\S+)"
)


def files_read(script: str) -> list[str]:
    """The scripts that it runs, and what pip reads."""
    scripts = [found[1] for found in map(_SCRIPT.match, statements(script)) if found]
    return [*scripts, *(path for install in installs_in(script) for path in install.files)]


def destination(command: Command) -> str | None:
    """Where a download goes, if the command says."""
    found = _DESTINATION.match(command.text)
    return found and (found[1] or found[2])
