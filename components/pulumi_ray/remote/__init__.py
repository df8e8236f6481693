"""Files that run elsewhere: on the head, in Lambda or in a pod. They import nothing from here."""

import functools
from pathlib import Path


def path(name: str) -> Path:
    return Path(__file__).parent / name


@functools.cache
def text(name: str) -> str:
    return path(name).read_text(encoding="utf-8")


def agent_archive() -> dict[str, str]:
    """The files of a zip archive that Python runs as the head's agent."""
    modules = {f"head/{each.name}" for each in path("head").glob("*.py")}
    main = "from head.agent import main\n\nmain()\n"
    return {"__main__.py": main} | {name: text(name) for name in sorted(modules)}
