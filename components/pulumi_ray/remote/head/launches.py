"""Follows each group's launches and setups. Ray itself only logs what goes wrong there."""

import collections
import functools
import re
import subprocess
import time
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from ..shared import bucket
from ..shared.fleet import GROUP_TAG
from ..shared.report import Failure
from .commands import run_and_tail, step_for
from .fallback import launch_any
from .host import Host
from .metadata import Fallback
from .preparing import PREPARE_STEP, as_typed
from .reservations import fitted
from .starts import LAUNCH, Starts, cause_of

_WAIT_FOR_SSH = "wait for SSH"
# Ray gives up after 900. A metal instance may need most of them to boot.
_SSH_SECONDS = 840


def watched(
    provider: type,
    host: Host,
    starts: collections.defaultdict[str, Starts],
    fallbacks: dict[str, Fallback],
    reservations: dict[str, str],
) -> type:
    """Ray's node provider, made to keep `starts`, stay out of closed subnets and fall back."""
    s3, ec2 = host.client("s3"), host.client("ec2")

    def is_open(subnet: str) -> bool:
        try:
            s3.head_object(Bucket=host.cluster, Key=bucket.closed_subnet_key(subnet))
        except (BotoCoreError, ClientError):
            return True
        return False

    class Watched(provider):  # type: ignore[misc]
        def create_node(self, node_config: dict[str, Any], tags: dict[str, str], count: int) -> Any:
            group = starts[tags[GROUP_TAG]]
            group.step = LAUNCH
            launched: dict[str, Any] = {}
            try:
                if not (subnets := list(filter(is_open, node_config["SubnetIds"]))):
                    raise RuntimeError("Every subnet of this group is about to be deleted.")
                launch = node_config | {"SubnetIds": subnets}
                if reservation := reservations.get(tags[GROUP_TAG]):
                    launch = fitted(ec2, launch, reservation)
                # EC2 may give fewer than were asked for. Ray would wait ten minutes for the rest.
                for _ in range(count):
                    if lacking := count - len(launched):
                        create = functools.partial(super().create_node, tags=tags, count=lacking)
                        launched |= launch_any(create, launch, fallbacks.get(tags[GROUP_TAG]))
            except Exception as error:
                group.launch_failed(*cause_of(error))
                raise
            finally:
                group.booting.update(launched)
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
            group = starts[self.node_tags(node_id)[GROUP_TAG]]
            group.booting.discard(node_id)
            group.boots.end()
            setup = _Setup(group, node_id)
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
                group.setups.clear()

    return Watched


class _Setup:
    """One attempt to set a worker up. Ray runs `ssh` and `rsync` through it, as `subprocess`."""

    DEVNULL, check_output = subprocess.DEVNULL, staticmethod(subprocess.check_output)

    def __init__(self, group: Starts, worker: str) -> None:
        self._group, self._worker = group, worker
        self._step, self._began = _WAIT_FOR_SSH, time.monotonic()

    def announcing(self, run: Any) -> Any:
        def announce(cmd: str, *more: Any, **named: Any) -> Any:
            own = as_typed(cmd)
            step = PREPARE_STEP if own is None else step_for(own)
            self._step = _WAIT_FOR_SSH if cmd == "uptime" else step
            return run(cmd, *more, **named)

        return announce

    def check_call(self, argv: list[str], **_: Any) -> int:
        self._group.step = step = "copy files" if argv[0] == "rsync" else self._step
        status, tail = run_and_tail(argv)
        if not status:
            return 0
        if step != _WAIT_FOR_SSH or time.monotonic() - self._began > _SSH_SECONDS:
            output = re.sub(r"(?m)^(Shared c|C)onnection to \S+ closed\.\n", "", tail)
            failure = Failure(
                step=step, detail=f"{output}exit status {status}", lacks_capacity=False
            )
            self._group.setups[self._worker].add(failure)
        raise subprocess.CalledProcessError(status, argv)
