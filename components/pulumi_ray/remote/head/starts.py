"""The attempts to start one group's workers, and what keeps going wrong with them."""

import collections
import re

from ..shared.fleet import Instance
from ..shared.report import Failure
from .streak import Streak

LAUNCH = "launch an instance"
RESERVATION_NOT_ACTIVE = "ReservationNotActiveYet"
# EC2's codes for what it lacks just now, and for quotas that an account can raise.
_NO_CAPACITY = re.compile(
    r"Insufficient\w*Capacity|UnfulfillableCapacity|ReservationCapacityExceeded|SpotMaxPriceTooLow"
    r"|(Vcpu|Instance|Volume)LimitExceeded|MaxSpotInstanceCountExceeded"
)
_ENDED_ON_PURPOSE = ("Client.UserInitiatedShutdown", "Server.SpotInstanceTermination")


class Starts:
    def __init__(self) -> None:
        self.step = ""
        self.booting: set[str] = set()  # launched, and not yet seen running
        self.launches: Streak[Failure] = Streak()
        self.boots: Streak[Failure] = Streak()
        # By worker, since each has attempts of its own.
        self.setups: collections.defaultdict[str, Streak[Failure]] = collections.defaultdict(Streak)

    @property
    def failure(self) -> Failure | None:
        streaks = (*reversed([*self.setups.values()]), self.boots, self.launches)
        return next(filter(None, (each.standing for each in streaks)), None)

    def launch_failed(self, code: str, message: str) -> None:
        failure = _launch_failure(code, f"{code}: {message}")
        # Ray 2.51 may not try again for ten minutes, if another group's launch failed as well.
        self.launches.add(failure, is_certain=failure["lacks_capacity"])

    def boot_ended(self, worker: Instance) -> None:
        """EC2 accepts some launches and then ends them, as for a disk key that it may not use."""
        self.booting.discard(worker["InstanceId"])
        reason = worker.get("StateReason", {})
        if (code := reason.get("Code", "")) and code not in _ENDED_ON_PURPOSE:
            failure = _launch_failure(code, reason.get("Message", code))
            self.boots.add(failure, is_certain=code != "Server.InternalError")


def _launch_failure(code: str, detail: str) -> Failure:
    return Failure(step=LAUNCH, detail=detail, lacks_capacity=lacks_capacity(code))


def lacks_capacity(code: str) -> bool:
    return code == RESERVATION_NOT_ACTIVE or bool(_NO_CAPACITY.search(code))


def cause_of(error: Exception) -> tuple[str, str]:
    """EC2's code and message, from what Ray's node provider raises."""
    return getattr(error, "category", type(error).__name__), getattr(
        error, "description", str(error)
    )
