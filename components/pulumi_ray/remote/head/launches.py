"""Follows each group's launches and setups. Ray itself only logs what goes wrong there."""

import collections
import re
import subprocess
import time
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from ..shared import bucket
from ..shared.fleet import GROUP_TAG
from ..shared.report import Failure
from .commands import run_and_tail, step_for
from .host import Host
from .streak import Streak

_LAUNCH, _WAIT_FOR_SSH = "launch an instance", "wait for SSH"
# Ray gives up after 900. A metal instance may need most of them to boot.
_SSH_SECONDS = 840
# EC2's codes for what it lacks just now, and for quotas that an account can raise.
_NO_CAPACITY = re.compile(
    r"Insufficient\w*Capacity|UnfulfillableCapacity|ReservationCapacityExceeded|SpotMaxPriceTooLow"
    r"|(Vcpu|Instance)LimitExceeded|MaxSpotInstanceCountExceeded"
)


class Starts:
    """The attempts to start workers of one group."""

    def __init__(self) -> None:
        self.step = ""
        self.launches: Streak[Failure] = Streak()
        self.setups: Streak[Failure] = Streak()

    @property
    def failure(self) -> Failure | None:
        return self.setups.standing or self.launches.standing


def watched(provider: type, host: Host, starts: collections.defaultdict[str, Starts]) -> type:
    """A subclass of Ray's node provider that keeps `starts`, and stays out of closed subnets."""
    s3 = host.client("s3")

    def is_open(subnet: str) -> bool:
        try:
            s3.head_object(Bucket=host.cluster, Key=bucket.closed(subnet))
        except (BotoCoreError, ClientError):
            return True
        return False

    class Watched(provider):  # type: ignore[misc]
        def create_node(self, node_config: dict[str, Any], tags: dict[str, str], count: int) -> Any:
            group = starts[tags[GROUP_TAG]]
            group.step = _LAUNCH
            try:
                if not (subnets := list(filter(is_open, node_config["SubnetIds"]))):
                    raise RuntimeError("Every subnet of this group is about to be deleted.")
                launched = super().create_node(node_config | {"SubnetIds": subnets}, tags, count)
            except Exception as error:
                code = getattr(error, "category", type(error).__name__)
                detail = f"{code}: {getattr(error, 'description', error)}"
                lacks_capacity = bool(_NO_CAPACITY.fullmatch(code))
                group.launches.add(
                    Failure(step=_LAUNCH, detail=detail, lacks_capacity=lacks_capacity)
                )
                raise
            group.launches.end()
            return launched

        def get_command_runner(
            self,
            log_prefix: str,
            node_id: str,
            auth: Any,
            cluster: str,
            _: Any,
            *more: Any,
            **named: Any,
        ) -> Any:
            setup = _Setup(starts[self.node_tags(node_id)[GROUP_TAG]])
            runner = super().get_command_runner(
                log_prefix, node_id, auth, cluster, setup, *more, **named
            )
            runner.run = setup.announcing(runner.run)
            return runner

        def set_node_tags(self, node_id: str, tags: dict[str, str]) -> None:
            super().set_node_tags(node_id, tags)
            if tags.get("ray-node-status") == "up-to-date":
                group = starts[self.node_tags(node_id)[GROUP_TAG]]
                group.step = ""
                group.setups.end()

    return Watched


class _Setup:
    """One attempt to set a worker up. Ray runs `ssh` and `rsync` through it, as `subprocess`."""

    DEVNULL, check_output = subprocess.DEVNULL, staticmethod(subprocess.check_output)

    def __init__(self, group: Starts) -> None:
        self._group, self._step, self._began = group, _WAIT_FOR_SSH, time.monotonic()

    def announcing(self, run: Any) -> Any:
        def announce(cmd: str, *more: Any, **named: Any) -> Any:
            own = re.sub(r"^(export RAY_\w+=\S*; )+", "", cmd)
            self._step = _WAIT_FOR_SSH if cmd == "uptime" else step_for(own)
            return run(cmd, *more, **named)

        return announce

    def check_call(self, argv: list[str], **_: Any) -> int:
        self._group.step = step = "copy files" if argv[0] == "rsync" else self._step
        status, tail = run_and_tail(argv)
        if not status:
            return 0
        if step != _WAIT_FOR_SSH or time.monotonic() - self._began > _SSH_SECONDS:
            output = re.sub(r"(?m)^(Shared c|C)onnection to \S+ closed\.\n", "", tail)
            detail = f"{output}exit status {status}"
            self._group.setups.add(Failure(step=step, detail=detail, lacks_capacity=False))
        raise subprocess.CalledProcessError(status, argv)
