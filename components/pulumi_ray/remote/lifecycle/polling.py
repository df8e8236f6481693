"""Waiting within a Lambda's time limit."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from botocore.exceptions import ClientError

POLL_SECONDS = 2
_POLLS_UNTIL_ALLOWED = 30


def polls(context: Any) -> Iterator[float]:
    """The seconds that are left at each poll."""
    while (left := context.get_remaining_time_in_millis() / 1000) > 30:
        yield left
        time.sleep(POLL_SECONDS)


def once_allowed(context: Any, call: Callable[..., object], **parameters: object) -> None:
    """A policy that this update has written takes a moment to be known."""
    for poll, _ in enumerate(polls(context)):
        try:
            call(**parameters)
        except ClientError:
            if poll >= _POLLS_UNTIL_ALLOWED:
                raise
        else:
            return
