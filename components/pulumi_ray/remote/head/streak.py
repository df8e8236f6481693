"""Tells a failure that keeps coming back from one that the next attempt mends."""

import time
from typing import Generic, TypeVar

T = TypeVar("T")

# Ray tries a worker's setup three times in this span, and a new IAM policy is known within it.
_ATTEMPTS, _SECONDS = 3, 30
_FORGOTTEN_SECONDS = 3600


class Streak(Generic[T]):
    def __init__(self) -> None:
        self.latest: T | None = None
        self._count, self._first, self._last = 0, 0.0, 0.0
        self._is_certain = False

    def add(self, failure: T, is_certain: bool = False) -> None:
        now = time.monotonic()
        if self.latest is None or now - self._last > _FORGOTTEN_SECONDS:
            self._count, self._first = 0, now
        self.latest, self._count, self._last = failure, self._count + 1, now
        self._is_certain = is_certain

    def end(self) -> None:
        self.latest = None

    @property
    def standing(self) -> T | None:
        keeps_on = self._count >= _ATTEMPTS and self._last - self._first >= _SECONDS
        is_recent = time.monotonic() - self._last <= _FORGOTTEN_SECONDS
        return self.latest if (keeps_on or self._is_certain) and is_recent else None
