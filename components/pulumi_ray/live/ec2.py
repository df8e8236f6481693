"""A cluster on EC2, seen through EC2, the head's report and Session Manager."""

import json
import shlex
from functools import cached_property
from typing import Any

import botocore.session
from botocore import exceptions

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.core.errors import CommandError, ExternalError
from pulumi_ray.ec2.cluster.access import start_session
from pulumi_ray.live.aws import CLIENT_CONFIG, explain_aws_errors, login_environment
from pulumi_ray.live.cluster import Status
from pulumi_ray.live.programs import Command, require_programs
from pulumi_ray.remote.shared import bucket, fleet, health, report
from pulumi_ray.remote.shared.facts import Facts, Group, Loss
from pulumi_ray.remote.shared.report import Report

_NO_HEAD = "The stack has no head, since its last update has not launched one. Run `pulumi up`."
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
        config = yaml_reader.safe_load(self.read(bucket.CLUSTER_YAML))
        workers = [node for node in self._instances if node["InstanceId"] != self._head]
        workers = [node for node in workers if fleet.group_of(node) != config["head_node_type"]]
        facts = Facts(
            groups={
                name: _group(name, node_type, workers)
                for name, node_type in config["available_node_types"].items()
                if name != config["head_node_type"]
            }
        )
        if not self._head and dig(config, "metadata", "suspended"):
            return Status("suspended", facts=facts)
        facts.lost_head = self._describe_lost_head() if self._head else _NO_HEAD
        if facts.lost_head:
            facts.lost_head = self._describe_stray_head() or facts.lost_head
            return Status("lost" if self._head else "none", facts=facts)
        (head,) = (node for node in self._instances if node["InstanceId"] == self._head)
        facts.report, facts.booting_since = self.read_report(), head["LaunchTime"].timestamp()
        return _status_of_head(facts)

    @explain_aws_errors()
    def lost_workers(self) -> list[Loss]:
        filters = [
            {"Name": f"tag:{fleet.CLUSTER_TAG}", "Values": [self._name]},
            {"Name": "instance-state-name", "Values": ["shutting-down", "terminated"]},
        ]
        pages = self.client("ec2").get_paginator("describe_instances").paginate(Filters=filters)
        return [
            Loss(fleet.group_of(node), node["InstanceId"], reason["Message"])
            for node in pages.search("Reservations[].Instances[]")
            # The autoscaler terminates any worker that has died, and EC2 puts that down to a user.
            if (reason := node.get("StateReason", {})).get("Code", "").startswith("Server.")
        ]

    def _describe_stray_head(self) -> str | None:
        for head in fleet.instances(self.client("ec2"), self._name, "head"):
            if head["InstanceId"] != self._head and fleet.state_of(head) != "shutting-down":
                return (
                    f"The head {head['InstanceId']} is not in the stack's state, as after a "
                    "`pulumi up` that was killed. Unless an update is running, run "
                    "`pulumi preview` for the command that removes it."
                )
        return None

    @explain_aws_errors()
    def token(self) -> str | None:
        if not (name := self._connection.get("token_parameter")):
            return None
        response = self.client("ssm").get_parameter(Name=name, WithDecryption=True)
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
                "The cluster is suspended, or its last update launched no head",
                "Remove `suspended` and run `pulumi up`.",
            )
        if lost := self._describe_lost_head():
            self.read(bucket.CLUSTER_YAML)  # fails in another account, where no head shows either
            raise ExternalError(lost)
        argv = start_session(self._head, self._region, document, parameters)
        return Command(argv, login_environment(self._session))

    def _describe_lost_head(self) -> str | None:
        states = {node["InstanceId"]: fleet.state_of(node) for node in self._instances}
        return report.describe_lost_head(
            self._head, states.get(self._head, "terminated"), self._region
        )

    def read_report(self) -> Report | None:
        try:
            latest: Report = json.loads(self.read(bucket.STATUS))
        except exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "NoSuchKey":
                raise
            return None
        return latest if "steps" in latest and latest["instance"] == self._head else None

    def read(self, key: str) -> str:
        body = self.client("s3").get_object(Bucket=self._name, Key=key)["Body"]
        return str(body.read().decode())

    @cached_property
    def _instances(self) -> list[fleet.Instance]:
        return fleet.instances(self.client("ec2"), self._name)

    def client(self, service: str) -> Any:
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


def _group(name: str, node_type: Json, workers: list[fleet.Instance]) -> Group:
    members = (worker for worker in workers if fleet.group_of(worker) == name)
    up = [worker for worker in members if fleet.state_of(worker) in ("pending", "running")]
    running = sum(map(fleet.is_set_up, up))
    return Group(
        running=running,
        starting=len(up) - running,
        min=node_type.get("min_workers", 0),
        max=node_type.get("max_workers"),
        resources=node_type.get("resources"),
        labels=node_type.get("labels") or {},
    )


def _status_of_head(facts: Facts) -> Status:
    latest = facts.report
    faults = {finding.subject for finding in health.findings(facts) if finding.level != "note"}
    if latest and "head" in faults and latest["steps"][-1] == report.AUTOSCALE:
        return Status("running", "failing", facts)
    if faults & {"head", "heartbeat", "boot"}:
        return Status("failed", "unknown", facts)
    if latest and latest["state"] == "ready":
        return Status("running", "working", facts)
    return Status("starting", "unknown", facts)
