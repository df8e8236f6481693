"""Tracks the attempts to start workers, and tells persistent failures from transient ones."""

import collections
import re
import time
from typing import Generic, TypeVar

from ..shared.fleet import Instance
from ..shared.report import Failure

T = TypeVar("T")

LAUNCH_STEP = "launch an instance"
RESERVATION_NOT_ACTIVE = "ReservationNotActiveYet"
# EC2's codes for what it lacks just now, and for quotas that an account can raise.
_NO_CAPACITY = re.compile(
    r"Insufficient\w*Capacity|UnfulfillableCapacity|ReservationCapacityExceeded|SpotMaxPriceTooLow"
    r"|(Vcpu|Instance|Volume)LimitExceeded|MaxSpotInstanceCountExceeded"
)
_TERMINATED_ON_PURPOSE = ("Client.UserInitiatedShutdown", "Server.SpotInstanceTermination")
# Ray tries a worker's setup three times in this span, and a new IAM policy applies within it.
_MIN_FAILURES, _MIN_SECONDS = 3, 30
_EXPIRY_SECONDS = 3600


class FailureStreak(Generic[T]):
    """Consecutive failures of one operation."""

    def __init__(self) -> None:
        self.latest: T | None = None
        self._count, self._first, self._last = 0, 0.0, 0.0
        self._is_certain = False

    def add(self, failure: T, is_certain: bool = False) -> None:
        now = time.monotonic()
        if self.latest is None or now - self._last > _EXPIRY_SECONDS:
            self._count, self._first = 0, now
        self.latest, self._count, self._last = failure, self._count + 1, now
        self._is_certain = is_certain

    def reset(self) -> None:
        self.latest = None

    @property
    def persistent(self) -> T | None:
        """The latest failure, if it is recent and a retry is unlikely to fix it."""
        repeats = self._count >= _MIN_FAILURES and self._last - self._first >= _MIN_SECONDS
        is_recent = time.monotonic() - self._last <= _EXPIRY_SECONDS
        return self.latest if (repeats or self._is_certain) and is_recent else None


class GroupAttempts:
    """The launches, boots and setups of one group's workers."""

    def __init__(self) -> None:
        self.step = ""
        self.booting: set[str] = set()  # launched, and not yet seen running
        self.launches: FailureStreak[Failure] = FailureStreak()
        self.boots: FailureStreak[Failure] = FailureStreak()
        # By worker, since each has attempts of its own.
        self.setups = collections.defaultdict[str, FailureStreak[Failure]](FailureStreak)

    @property
    def failure(self) -> Failure | None:
        streaks = (*reversed([*self.setups.values()]), self.boots, self.launches)
        return next(filter(None, (streak.persistent for streak in streaks)), None)

    def record_failed_launch(self, code: str, message: str) -> None:
        failure = _launch_failure(code, f"{code}: {message}")
        # Ray 2.51 may not try again for ten minutes, if another group's launch failed as well.
        self.launches.add(failure, is_certain=failure["lacks_capacity"])

    def record_terminated_boot(self, worker: Instance) -> None:
        """Record a launch that EC2 accepted and then terminated, as for an unusable KMS key."""
        self.booting.discard(worker["InstanceId"])
        reason = worker.get("StateReason", {})
        if (code := reason.get("Code", "")) and code not in _TERMINATED_ON_PURPOSE:
            failure = _launch_failure(code, reason.get("Message", code))
            self.boots.add(failure, is_certain=code != "Server.InternalError")


def _launch_failure(code: str, detail: str) -> Failure:
    return Failure(step=LAUNCH_STEP, detail=detail, lacks_capacity=lacks_capacity(code))


def lacks_capacity(code: str) -> bool:
    return code == RESERVATION_NOT_ACTIVE or bool(_NO_CAPACITY.search(code))
