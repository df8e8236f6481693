"""Waiting within a Lambda's time limit."""

import time
from collections.abc import Iterator
from typing import Any

POLL_SECONDS = 2


def polls(context: Any) -> Iterator[float]:
    """The seconds that are left at each poll."""
    while (left := context.get_remaining_time_in_millis() / 1000) > 30:
        yield left
        time.sleep(POLL_SECONDS)
