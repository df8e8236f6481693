"""Files that run elsewhere: on the head, in Lambda or in a pod. They import nothing from here."""

import functools
from pathlib import Path


def path(name: str) -> Path:
    return Path(__file__).with_name(name)


@functools.cache
def text(name: str) -> str:
    return path(name).read_text(encoding="utf-8")
