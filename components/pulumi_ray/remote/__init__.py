"""Files that run elsewhere: on the head, in Lambda or in a pod. They import nothing from here."""

import functools
from pathlib import Path


def path(name: str) -> Path:
    return Path(__file__).parent / name


@functools.cache
def read_source(name: str) -> str:
    return path(name).read_text(encoding="utf-8")


def agent_archive() -> dict[str, str]:
    """The files of a zip archive that Python runs as the head's agent."""
    main = "from remote.head.agent import main\n\nmain()\n"
    return {"__main__.py": main, **_package("head"), **_package("node")}


def lifecycle_archive() -> dict[str, str]:
    handler = "from remote.lifecycle.lifecycle import handler\n"
    return {"lifecycle.py": handler, **_package("lifecycle")}


def _package(name: str) -> dict[str, str]:
    files = (
        f"{folder}/{each.name}" for folder in (name, "shared") for each in path(folder).glob("*.py")
    )
    return {"remote/__init__.py": "# A package.\n"} | {
        f"remote/{file}": read_source(file) for file in sorted(files)
    }
