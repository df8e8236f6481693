"""What is asked of a log, and the lines that answer it."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import NamedTuple

from pulumi_ray.core.errors import CommandError, PulumiRayError

HEAD = "head"
POLL_SECONDS = 2.0


class Request(NamedTuple):
    job: str | None = None
    setup: str | None = None  # a group, a worker, `HEAD`, or empty for the latest worker
    autoscaler: bool = False
    follow: bool = False

    @property
    def is_for_work(self) -> bool:
        """Whether it asks for the output of a job or of a service."""
        return self.setup is None and not self.autoscaler


class Note(str):
    """A sentence about a log, and no part of it."""


Lines = Generator[str, None, None]


def decode(data: bytes) -> list[str]:
    """Split at carriage returns too, so that each state of a progress bar is a line."""
    return [line.decode(errors="replace") for line in data.splitlines()]


def first_of(*sources: Callable[[], Lines]) -> Lines:
    """Read the first source that has the log. If none has, say why for each."""
    reasons: dict[str, None] = {}
    for source in sources:
        has_begun, unsaid = False, [*map(Note, reasons)]
        try:
            with closing(source()) as lines:
                for line in lines:
                    yield from (*unsaid, line)
                    unsaid = []
                    has_begun = has_begun or not isinstance(line, Note)
            return
        except PulumiRayError as error:
            if has_begun:
                raise
            reasons[str(error)] = None
    raise CommandError(" ".join(reasons), "")
