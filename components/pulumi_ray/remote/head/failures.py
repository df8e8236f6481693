"""Tracks the attempts to start workers, and tells persistent failures from transient ones."""

import re
import time
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..shared import log_files
from ..shared.fleet import Instance
from ..shared.report import Failure
from . import quotas

T = TypeVar("T")

LAUNCH_STEP, WAIT_FOR_SSH = "launch an instance", "wait for SSH"
THROTTLED = "RequestLimitExceeded"
RESERVATION_NOT_ACTIVE = "ReservationNotActiveYet"
# EC2's codes for what it lacks just now.
_NO_CAPACITY = re.compile(
    r"Insufficient\w*Capacity|UnfulfillableCapacity|ReservationCapacityExceeded|SpotMaxPriceTooLow"
)
_TERMINATED_ON_PURPOSE = ("Client.UserInitiatedShutdown", "Server.SpotInstanceTermination")
# Ray tries a worker's setup three times in this span, and a new IAM policy applies within it.
_MIN_FAILURES, _MIN_SECONDS = 3, 30
_EXPIRY_SECONDS = 3600
_FIRST_BACK_OFF_MINUTES, _MAX_BACK_OFF_MINUTES = 1, 30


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


@dataclass
class Setup:
    """One worker's setup, through all of Ray's attempts."""

    group: str
    worker: str
    began: float = field(default_factory=lambda: time.monotonic())
    step: str = WAIT_FOR_SSH
    failures: FailureStreak[str] = field(default_factory=FailureStreak)

    @property
    def log_name(self) -> str:
        return log_files.worker_setup(self.group, self.worker)


class GroupAttempts:
    """The launches, boots and setups of one group's workers.

    An edit restarts the autoscaler, and so ends a back-off.
    """

    def __init__(self) -> None:
        self.step = ""
        self.booting: set[str] = set()  # launched, and not yet seen running
        self.launches: FailureStreak[Failure] = FailureStreak()
        self.boots: FailureStreak[Failure] = FailureStreak()
        self.setups: dict[str, Setup] = {}  # those in progress, by worker
        self.is_at_quota = False  # at the last launch that failed
        self._failed_setup: Failure | None = None
        self._failed_at, self._back_off_minutes = 0.0, 0

    @property
    def failure(self) -> Failure | None:
        return self._failed_setup or self.boots.persistent or self.launches.persistent

    @property
    def is_backing_off(self) -> bool:
        """Whether launches must wait, since each worker that fails its setup is paid for."""
        return bool(self._failed_setup) and self._is_within(self._back_off_minutes * 60)

    def _is_within(self, seconds: int) -> bool:
        return time.monotonic() < self._failed_at + seconds

    def record_failed_step(self, setup: Setup, output: str) -> None:
        setup.failures.add(output)
        if setup.failures.persistent:
            self._back_off(setup, output)

    def keep_setups(self, starting: set[str]) -> None:
        """Forget the workers that have joined or gone, and a failure that nothing has repeated."""
        for worker in {*self.setups} - starting:
            self.setups.pop(worker, None)
        if not self.setups and not self._is_within(_EXPIRY_SECONDS):
            self._failed_setup, self._back_off_minutes = None, 0

    def take_overdue(self, minutes: int) -> set[str]:
        """Give up the setups that have taken longer than this, and return their workers."""
        began_by = time.monotonic() - minutes * 60
        overdue = [setup for setup in [*self.setups.values()] if setup.began < began_by]
        for setup in overdue:
            self.setups.pop(setup.worker, None)
            cause = (
                f"The setup took longer than {minutes} min, so the worker was terminated. Raise "
                "`setup_timeout_minutes`, or move the slow steps into an image."
            )
            self._back_off(setup, "\n".join(filter(None, [setup.failures.persistent, cause])))
        return {setup.worker for setup in overdue}

    def record_finished_setup(self, worker: str) -> None:
        self.setups.pop(worker, None)
        self.step, self._failed_setup, self._back_off_minutes = "", None, 0

    def _back_off(self, setup: Setup, output: str) -> None:
        # Workers that were launched together count as one failure.
        if not self._failed_setup or setup.began > self._failed_at:
            doubled = max(2 * self._back_off_minutes, _FIRST_BACK_OFF_MINUTES)
            self._back_off_minutes = min(doubled, _MAX_BACK_OFF_MINUTES)
        self._failed_at = time.monotonic()
        detail = (
            f"{output}\nThe group's next launch waits {self._back_off_minutes} min, or until an "
            f"edit. For the whole output, run `pulumi-ray logs` with `--setup {setup.worker}`."
        )
        self._failed_setup = Failure(step=setup.step, detail=detail, lacks_capacity=False)

    def record_failed_launch(self, code: str, message: str) -> None:
        self.is_at_quota = quotas.is_quota(code)
        # Ray 2.51 may not try again for ten minutes, if another group's launch failed as well.
        is_certain = self.is_at_quota or lacks_capacity(code)
        self.launches.add(_launch_failure(code, f"{code}: {message}"), is_certain)

    def record_terminated_boot(self, worker: Instance) -> None:
        """Record a launch that EC2 accepted and then terminated, as for an unusable KMS key."""
        self.booting.discard(worker["InstanceId"])
        reason = worker.get("StateReason", {})
        if (code := reason.get("Code", "")) and code not in _TERMINATED_ON_PURPOSE:
            failure = _launch_failure(code, reason.get("Message", code))
            self.boots.add(failure, is_certain=code != "Server.InternalError")


def _launch_failure(code: str, detail: str) -> Failure:
    is_up_to_aws = lacks_capacity(code) or code == THROTTLED
    return Failure(step=LAUNCH_STEP, detail=detail, lacks_capacity=is_up_to_aws)


def lacks_capacity(code: str) -> bool:
    return code == RESERVATION_NOT_ACTIVE or bool(_NO_CAPACITY.search(code))
