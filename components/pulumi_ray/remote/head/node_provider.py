"""Extends Ray's AWS node provider with fallbacks, reservations and a record of failures.

Ray itself only logs a launch or a setup that fails.
"""

import collections
import functools
import re
import subprocess
import time
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from ray.autoscaler._private.aws import node_provider as aws_provider

from ..shared import bucket
from ..shared.errors import LaunchError
from ..shared.fleet import GROUP_TAG, settings_tag
from .commands import run_and_tail, step_name
from .failures import LAUNCH_STEP, RESERVATION_NOT_ACTIVE, WAIT_FOR_SSH, GroupAttempts, Setup
from .host import Host
from .launches import MARKET, NodeConfig, as_launch_error, launch_first_available
from .metadata import Fallback
from .node_setup import PREPARE_STEP, original_command

Reservation = dict[str, Any]

# Ray gives up after 900. A metal instance may need most of them to boot.
_SSH_SECONDS = 840
_NOT_ACTIVE_YET = ("assessing", "delayed", "payment-pending", "pending", "scheduled")


def extend_provider(
    provider: type,
    host: Host,
    attempts: collections.defaultdict[str, GroupAttempts],
    fallbacks: dict[str, Fallback],
    reservations: dict[str, str],
    fingerprints: dict[str, str] | None = None,
    log_folder: Path | None = None,
) -> type:
    """Return a subclass of Ray's provider that also avoids closed subnets and fills `attempts`."""
    s3, ec2 = host.client("s3"), host.client("ec2")
    aws_provider.BOTO_CREATE_MAX_RETRIES = 1  # type: ignore[attr-defined]  # we repeat a call

    def is_open(subnet: str) -> bool:
        try:
            s3.head_object(Bucket=host.cluster, Key=bucket.closed_subnet_key(subnet))
        except (BotoCoreError, ClientError):
            return True
        return False

    class ExtendedProvider(provider):  # type: ignore[misc]
        def create_node(self, node_config: NodeConfig, tags: dict[str, str], count: int) -> Any:
            name = tags[GROUP_TAG]
            group = attempts[name]
            if group.is_backing_off:
                raise LaunchError("BackOff", "The setup of this group's last worker failed.")
            if fingerprint := (fingerprints or {}).get(name):
                tags = tags | settings_tag(fingerprint)
            group.step = LAUNCH_STEP
            launched: dict[str, Any] = {}
            try:
                if not (subnets := list(filter(is_open, node_config["SubnetIds"]))):
                    message = "Every subnet of this group is about to be deleted."
                    raise LaunchError("SubnetsClosed", message)
                node_config = node_config | {"SubnetIds": subnets}
                if reservation := reservations.get(name):
                    node_config = _for_reservation(ec2, node_config, reservation)
                # EC2 may give fewer than were asked for. Ray would wait ten minutes for the rest.
                for _ in range(count):
                    if missing := count - len(launched):
                        create = functools.partial(super().create_node, tags=tags, count=missing)
                        launched |= launch_first_available(
                            create, node_config, fallbacks.get(name), host.region
                        )
            except Exception as error:
                refusal = as_launch_error(error)
                group.record_failed_launch(refusal.category, refusal.description)
                raise
            finally:
                group.booting.update(launched)
            group.launches.reset()
            return launched

        def get_command_runner(
            self,
            log_prefix: str,
            node_id: str,
            auth: Any,
            cluster: str,
            _: Any,
            *args: Any,
            **kwargs: Any,
        ) -> Any:
            name = self.node_tags(node_id)[GROUP_TAG]
            group = attempts[name]
            group.booting.discard(node_id)
            group.boots.reset()
            setup = group.setups.setdefault(node_id, Setup(name, node_id))
            attempt = _SetupAttempt(group, setup, log_folder)
            runner = super().get_command_runner(
                log_prefix, node_id, auth, cluster, attempt, *args, **kwargs
            )
            runner.run = attempt.track_steps(runner.run)
            return runner

        def set_node_tags(self, node_id: str, tags: dict[str, str]) -> None:
            super().set_node_tags(node_id, tags)
            if tags.get("ray-node-status") == "up-to-date":
                attempts[self.node_tags(node_id)[GROUP_TAG]].record_finished_setup(node_id)

    return ExtendedProvider


class _SetupAttempt:
    """One attempt to set a worker up. Ray runs `ssh` and `rsync` through it, as `subprocess`."""

    DEVNULL, check_output = subprocess.DEVNULL, staticmethod(subprocess.check_output)

    def __init__(self, group: GroupAttempts, setup: Setup, log_folder: Path | None) -> None:
        self._group, self._setup = group, setup
        self._log = log_folder / setup.log_name if log_folder else None
        self._step, self._began = WAIT_FOR_SSH, time.monotonic()

    def track_steps(self, run: Any) -> Any:
        """Wrap a command runner's `run`, so that each command becomes the current step."""

        def tracked_run(cmd: str, *args: Any, **kwargs: Any) -> Any:
            command = original_command(cmd)
            step = PREPARE_STEP if command is None else step_name(command)
            self._step = WAIT_FOR_SSH if cmd == "uptime" else step
            return run(cmd, *args, **kwargs)

        return tracked_run

    def check_call(self, argv: list[str], **_: Any) -> int:
        step = "copy files" if argv[0] == "rsync" else self._step
        self._group.step = self._setup.step = step
        is_booting = step == WAIT_FOR_SSH and time.monotonic() - self._began < _SSH_SECONDS
        if log := None if is_booting else self._log:
            with log.open("a") as file:
                print(f"pulumi-ray: {step}", file=file)
        status, tail = run_and_tail(argv, log=log)
        if not status:
            return 0
        if not is_booting:
            output = re.sub(r"(?m)^(Shared c|C)onnection to \S+ closed\.\n", "", tail)
            self._group.record_failed_step(self._setup, f"{output}exit status {status}")
        raise subprocess.CalledProcessError(status, argv)


def _for_reservation(ec2: Any, launch: NodeConfig, reservation_id: str) -> NodeConfig:
    """Adapt a launch to a capacity reservation's zone, market and placement."""
    response = ec2.describe_capacity_reservations(CapacityReservationIds=[reservation_id])
    (reservation,) = response["CapacityReservations"]
    if (reserved_type := reservation["InstanceType"]) != launch["InstanceType"]:
        raise LaunchError(
            "ReservationMismatch",
            f"{reservation_id} is for {reserved_type}, and this group launches "
            f"{launch['InstanceType']}. Set instance_type: {reserved_type}, or name another "
            "reservation.",
        )
    subnets = _subnets_in_zone(ec2, reservation, launch["SubnetIds"])
    _require_active(reservation)

    launch = launch | {"SubnetIds": subnets}
    if interfaces := launch.get("NetworkInterfaces"):
        launch["NetworkInterfaces"] = [nic | {"SubnetId": subnets[0]} for nic in interfaces]
    if reservation.get("ReservationType") == "capacity-block":
        launch[MARKET] = {"MarketType": "capacity-block"}
    elif reservation.get("Interruptible"):
        launch[MARKET] = {"MarketType": "interruptible-capacity-reservation"}
    if arn := reservation.get("PlacementGroupArn"):
        group_name = arn.partition(":placement-group/")[2]
        launch["Placement"] = launch.get("Placement", {}) | {"GroupName": group_name}
    if reservation.get("Tenancy") == "dedicated":
        launch["Placement"] = launch.get("Placement", {}) | {"Tenancy": "dedicated"}
    return launch


def _subnets_in_zone(ec2: Any, reservation: Reservation, subnet_ids: list[str]) -> list[str]:
    # A shared reservation's zone may have another name in its owner's account.
    key = "AvailabilityZoneId" if reservation.get("AvailabilityZoneId") else "AvailabilityZone"
    subnets = ec2.describe_subnets(SubnetIds=subnet_ids)["Subnets"]
    if inside := {subnet["SubnetId"] for subnet in subnets if subnet[key] == reservation[key]}:
        return [subnet_id for subnet_id in subnet_ids if subnet_id in inside]
    zones = ", ".join(sorted({subnet["AvailabilityZone"] for subnet in subnets}))
    raise LaunchError(
        "ReservationMismatch",
        f"{reservation['CapacityReservationId']} is in {reservation['AvailabilityZone']}, and this "
        f"group's subnets are in {zones}. Add that zone to the network's zones, or name a subnet "
        "there under the group's subnet_ids.",
    )


def _require_active(reservation: Reservation) -> None:
    name, state = reservation["CapacityReservationId"], reservation["State"]
    if state in _NOT_ACTIVE_YET:
        start = reservation.get("StartDate")
        when = f" It starts at {start:%Y-%m-%d %H:%M %Z}." if start else ""
        raise LaunchError(RESERVATION_NOT_ACTIVE, f"{name} is {state}.{when}")
    if state != "active":
        fix = "Name another reservation, or remove capacity_reservation."
        raise LaunchError("ReservationEnded", f"{name} is {state}. {fix}")
