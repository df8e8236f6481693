"""A cluster on EC2. EC2 and the head's report tell its state, and Session Manager is the way in."""

import json
import os
import shlex
import time
from functools import cached_property
from typing import Any

import botocore.session
from botocore import exceptions

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.core.errors import CommandError
from pulumi_ray.ec2.cluster.access import start_session
from pulumi_ray.live.aws import PROMPTLY, asking_aws
from pulumi_ray.live.cluster import Status, Workers
from pulumi_ray.live.programs import Command, require
from pulumi_ray.remote.shared import bucket, fleet, report
from pulumi_ray.remote.shared.report import Report

_LONGEST_STEP_MINUTES = 45
# `run` adds the cluster's secrets and enters its container. A cluster with neither may lack it.
_SHELL = "test -x ~/.ray/run && exec ~/.ray/run; exec bash -i"


class Ec2Cluster:
    def __init__(self, connection: Json) -> None:
        self._connection = connection
        self._name, self._head = connection["cluster"], connection["head"]
        self._region = connection["region"]

    @asking_aws()
    def status(self) -> Status:
        # First, since another account would have no such instances, and would not say so.
        config = yaml_reader.safe_load(self._read(bucket.CLUSTER_YAML))
        workers = [each for each in self._instances if each["InstanceId"] != self._head]
        groups = {
            name: _count(name, node_type, workers)
            for name, node_type in config["available_node_types"].items()
            if name != config["head_node_type"]
        }
        if not self._head:
            return Status("suspended", groups=groups)
        if lost := self._lost():
            return Status("lost", groups=groups, faults=[lost])
        (head,) = (each for each in self._instances if each["InstanceId"] == self._head)
        found = self._report()
        status = (
            _as_reported(found) if found else _starting("booting", head["LaunchTime"].timestamp())
        )
        status.groups = groups
        return status

    @asking_aws()
    def token(self) -> str | None:
        if not (name := self._connection.get("token_parameter")):
            return None
        found = self._client("ssm").get_parameter(Name=name, WithDecryption=True)
        return str(found["Parameter"]["Value"]).strip()

    def forwarding(self, local_port: int) -> Command:
        remote = self._connection["dashboard_port"]
        ports = {"portNumber": [str(int(remote))], "localPortNumber": [str(local_port)]}
        return self._session_with("AWS-StartPortForwardingSession", ports)

    def shell(self) -> Command:
        command = shlex.join(["sudo", "-iu", self._connection["user"], "bash", "-c", _SHELL])
        return self._session_with("AWS-StartInteractiveCommand", {"command": [command]})

    @asking_aws()
    def _session_with(self, document: str, parameters: Json) -> Command:
        require("aws", "session-manager-plugin")
        if not self._head:
            raise CommandError(
                "the cluster is suspended", "Remove `suspended` and run `pulumi up`."
            )
        if lost := self._lost():
            self._read(bucket.CLUSTER_YAML)  # fails in another account, where no head shows either
            cause, _, fix = lost.partition(". ")
            raise CommandError(cause, fix)
        argv = start_session(self._head, self._region, document, parameters)
        keys = self._session.get_credentials().get_frozen_credentials()
        ours = {
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            "AWS_SESSION_TOKEN": keys.token,
        }
        return Command(argv, drop_empty({**os.environ, **ours}))

    def _lost(self) -> str | None:
        states = {each["InstanceId"]: fleet.state_of(each) for each in self._instances}
        return report.describe_lost_head(
            self._head, states.get(self._head, "terminated"), self._region
        )

    def _report(self) -> Report | None:
        try:
            found: Report = json.loads(self._read(bucket.STATUS))
        except exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "NoSuchKey":
                raise
            return None
        return found if "steps" in found and found["instance"] == self._head else None

    def _read(self, key: str) -> str:
        body = self._client("s3").get_object(Bucket=self._name, Key=key)["Body"]
        return str(body.read().decode())

    @cached_property
    def _instances(self) -> list[fleet.Instance]:
        return fleet.instances(self._client("ec2"), self._name)

    def _client(self, service: str) -> Any:
        return self._session.create_client(service, self._region, config=PROMPTLY)

    @cached_property
    def _session(self) -> Any:
        """Whoever the stack's AWS provider is."""
        session = botocore.session.Session(profile=dig(self._connection, "login", "profile"))
        for role in dig(self._connection, "login", "roles") or ():
            sts = session.create_client("sts", self._region, config=PROMPTLY)
            asked = drop_empty({"RoleArn": role.get("arn"), "ExternalId": role.get("external_id")})
            keys = sts.assume_role(RoleSessionName="pulumi-ray", **asked)["Credentials"]
            session.set_credentials(
                keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]
            )
        return session


def _count(group: str, node_type: Json, workers: list[fleet.Instance]) -> Workers:
    own = (each for each in workers if fleet.group_of(each) == group)
    up = [each for each in own if fleet.state_of(each) in ("pending", "running")]
    running = sum(map(fleet.is_set_up, up))
    least, most = node_type.get("min_workers", 0), node_type.get("max_workers")
    return Workers(running=running, starting=len(up) - running, min=least, max=most)


def _starting(doing: str, since: float) -> Status:
    minutes = int(time.time() - since) // 60
    said = f"For {minutes} minutes the head has been {doing}."
    if minutes > _LONGEST_STEP_MINUTES:
        return Status("failed", "unknown", faults=[f"{said} See `aws ec2 get-console-output`."])
    return Status("starting", "unknown", notes=[said])


def _as_reported(found: Report) -> Status:
    if report.is_silent(found):
        return Status("failed", "unknown", faults=[report.SILENT_HEAD])
    step = found["steps"][-1]
    if found["state"] == "working":
        return _starting(f"at the step: {step}", found["time"])
    faults = report.tolerated_failures(found, with_workers=False)
    if fault := report.fatal_failure(found, with_workers=False):
        if step == report.AUTOSCALE:
            return Status("running", "failing", faults=[fault, *faults])
        return Status("failed", "unknown", faults=[fault, *faults])
    short = {
        name: each for name, each in report.groups_below_min(found).items() if not each["failure"]
    }
    notes = [f"The {report.describe_progress(*each)}." for each in short.items()]
    return Status("running", "working", faults=faults, notes=notes)
