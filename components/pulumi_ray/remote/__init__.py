"""Code that runs elsewhere: on EC2 nodes, in Lambda or in a pod.

It imports nothing from the rest of the package, and its modules import each other by relative
names, because an archive holds them under another package name.
"""

import functools
from pathlib import Path

_FOLDER = Path(__file__).parent


@functools.cache
def read_source(name: str) -> str:
    """Return the text of a file in this folder."""
    return (_FOLDER / name).read_text(encoding="utf-8")


def agent_archive() -> dict[str, str]:
    """Return the files of the zip archive that Python runs as the agent."""
    main = "from remote.head.agent import main\n\nmain()\n"
    sources = _package("head/*.py", "head/boot.sh", "node/*.py", "shared/*.py")
    return {"__main__.py": main, **sources}


def lifecycle_archive() -> dict[str, str]:
    """Return the files of the Lambda's zip archive."""
    handler = "from remote.lifecycle import handler\n"
    return {"lifecycle.py": handler, **_package("lifecycle.py", "shared/*.py")}


def _package(*patterns: str) -> dict[str, str]:
    paths = (path for pattern in patterns for path in _FOLDER.glob(pattern))
    names = sorted(path.relative_to(_FOLDER).as_posix() for path in paths)
    sources = {f"remote/{name}": read_source(name) for name in names}
    return {"remote/__init__.py": "# A package.\n", **sources}
