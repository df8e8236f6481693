"""A cluster on EC2, seen through EC2, the head's report and Session Manager."""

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
from pulumi_ray.core.errors import CommandError, ExternalError
from pulumi_ray.ec2.cluster.access import start_session
from pulumi_ray.live.aws import CLIENT_CONFIG, explain_aws_errors
from pulumi_ray.live.cluster import Status, Workers
from pulumi_ray.live.programs import Command, require_programs
from pulumi_ray.remote.shared import bucket, fleet, report
from pulumi_ray.remote.shared.report import Report

_MAX_STEP_MINUTES = 45
# `run` adds the cluster's secrets and enters its container. A cluster with neither may lack it.
_SHELL = "test -x ~/.ray/run && exec ~/.ray/run; exec bash -i"


class Ec2Cluster:
    def __init__(self, connection: Json) -> None:
        self._connection = connection
        self._name, self._head = connection["cluster"], connection["head"]
        self._region = connection["region"]

    @explain_aws_errors()
    def status(self) -> Status:
        # First, since another account would have no such instances, and would not say so.
        config = yaml_reader.safe_load(self._read(bucket.CLUSTER_YAML))
        workers = [node for node in self._instances if node["InstanceId"] != self._head]
        groups = {
            name: _count_workers(name, node_type, workers)
            for name, node_type in config["available_node_types"].items()
            if name != config["head_node_type"]
        }
        if not self._head:
            return Status("suspended", groups=groups)
        if lost := self._describe_lost_head():
            return Status("lost", groups=groups, faults=[lost])
        (head,) = (node for node in self._instances if node["InstanceId"] == self._head)
        if latest := self._read_report():
            status = _status_from_report(latest)
        else:
            status = _status_while_starting("booting", head["LaunchTime"].timestamp())
        status.groups = groups
        return status

    @explain_aws_errors()
    def token(self) -> str | None:
        if not (name := self._connection.get("token_parameter")):
            return None
        response = self._client("ssm").get_parameter(Name=name, WithDecryption=True)
        return str(response["Parameter"]["Value"]).strip()

    def forward_command(self, local_port: int) -> Command:
        remote = self._connection["dashboard_port"]
        ports = {"portNumber": [str(int(remote))], "localPortNumber": [str(local_port)]}
        return self._session_command("AWS-StartPortForwardingSession", ports)

    def shell_command(self) -> Command:
        command = shlex.join(["sudo", "-iu", self._connection["user"], "bash", "-c", _SHELL])
        return self._session_command("AWS-StartInteractiveCommand", {"command": [command]})

    @explain_aws_errors()
    def _session_command(self, document: str, parameters: Json) -> Command:
        require_programs("aws", "session-manager-plugin")
        if not self._head:
            raise CommandError(
                "The cluster is suspended", "Remove `suspended` and run `pulumi up`."
            )
        if lost := self._describe_lost_head():
            self._read(bucket.CLUSTER_YAML)  # fails in another account, where no head shows either
            raise ExternalError(lost)
        argv = start_session(self._head, self._region, document, parameters)
        keys = self._session.get_credentials().get_frozen_credentials()
        credentials = {
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            "AWS_SESSION_TOKEN": keys.token,
        }
        return Command(argv, drop_empty({**os.environ, **credentials}))

    def _describe_lost_head(self) -> str | None:
        states = {node["InstanceId"]: fleet.state_of(node) for node in self._instances}
        return report.describe_lost_head(
            self._head, states.get(self._head, "terminated"), self._region
        )

    def _read_report(self) -> Report | None:
        try:
            latest: Report = json.loads(self._read(bucket.STATUS))
        except exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "NoSuchKey":
                raise
            return None
        return latest if "steps" in latest and latest["instance"] == self._head else None

    def _read(self, key: str) -> str:
        body = self._client("s3").get_object(Bucket=self._name, Key=key)["Body"]
        return str(body.read().decode())

    @cached_property
    def _instances(self) -> list[fleet.Instance]:
        return fleet.instances(self._client("ec2"), self._name)

    def _client(self, service: str) -> Any:
        return self._session.create_client(service, self._region, config=CLIENT_CONFIG)

    @cached_property
    def _session(self) -> Any:
        """A session with the profile and the roles of the stack's AWS provider."""
        session = botocore.session.Session(profile=dig(self._connection, "login", "profile"))
        for role in dig(self._connection, "login", "roles") or ():
            sts = session.create_client("sts", self._region, config=CLIENT_CONFIG)
            request = drop_empty(
                {"RoleArn": role.get("arn"), "ExternalId": role.get("external_id")}
            )
            keys = sts.assume_role(RoleSessionName="pulumi-ray", **request)["Credentials"]
            session.set_credentials(
                keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]
            )
        return session


def _count_workers(group: str, node_type: Json, workers: list[fleet.Instance]) -> Workers:
    members = (worker for worker in workers if fleet.group_of(worker) == group)
    up = [worker for worker in members if fleet.state_of(worker) in ("pending", "running")]
    running = sum(map(fleet.is_set_up, up))
    return Workers(
        running=running,
        starting=len(up) - running,
        min=node_type.get("min_workers", 0),
        max=node_type.get("max_workers"),
    )


def _status_while_starting(activity: str, since: float) -> Status:
    minutes = int(time.time() - since) // 60
    message = f"For {minutes} minutes the head has been {activity}."
    if minutes > _MAX_STEP_MINUTES:
        return Status("failed", "unknown", faults=[f"{message} See `aws ec2 get-console-output`."])
    return Status("starting", "unknown", notes=[message])


def _status_from_report(latest: Report) -> Status:
    if report.is_silent(latest):
        return Status("failed", "unknown", faults=[report.SILENT_HEAD])
    step = latest["steps"][-1]
    if latest["state"] == "working":
        return _status_while_starting(f"at the step: {step}", latest["time"])
    faults = report.tolerated_failures(latest, with_workers=False)
    if failure := report.fatal_failure(latest, with_workers=False):
        if step == report.AUTOSCALE:
            return Status("running", "failing", faults=[failure, *faults])
        return Status("failed", "unknown", faults=[failure, *faults])
    notes = [
        f"The {report.describe_progress(name, group)}."
        for name, group in report.groups_below_min(latest).items()
        if not group["failure"]
    ]
    return Status("running", "working", faults=faults, notes=notes)
