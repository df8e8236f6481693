"""Declares the Lambda that generates the token, waits for a head and terminates its workers."""

from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_ray import remote
from pulumi_ray.aws.policies import trust
from pulumi_ray.aws.roles import new_role
from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.preview_keys import EDIT, READY, SUBNET, SUSPEND
from pulumi_ray.ec2.cluster import policies
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs


def archive(files: dict[str, str]) -> pulumi.Archive:
    return pulumi.AssetArchive({name: pulumi.StringAsset(text) for name, text in files.items()})


class Lifecycle:
    def __init__(self, name: str, spec: Ec2ClusterSpec, deployed: Deployed, child: Child) -> None:
        self._name, self._deployed, self._child = name, deployed, child
        self._named_token = spec.token_parameter
        # Each edit and each wait generates a token that is missing, so an update also repairs one.
        self._token: Json = {}
        if spec.uses_token() and not spec.token_parameter:
            self._token = {"generate_token": deployed.generated_token_parameter}
        name, tags = f"{name}-lifecycle", with_outputs(spec.tags)
        role = new_role(name, trust("lambda"), spec.roles, tags, child)
        document = policies.lifecycle(deployed, as_placeholder("lifecycle role", role.arn))
        policy = aws.iam.RolePolicy(
            name, role=role.name, policy=with_outputs(document), opts=child()
        )
        self._function = aws.lambda_.Function(
            name,
            description="Waits for a Ray head to be ready, and ends its workers at destroy",
            code=archive(remote.lifecycle_archive()),
            handler="lifecycle.handler",
            runtime="python3.13",
            memory_size=256,
            timeout=900,
            role=role.arn,
            tags=tags,
            opts=child(depends_on=[policy]),
        )
        self.function_name = as_placeholder("lifecycle function", self._function.name)
        self._keep_active(name, tags)

    def _keep_active(self, name: str, tags: dict[str, str]) -> None:
        """AWS deactivates a function that is idle for weeks, and its next invocation then fails."""
        rule = aws.cloudwatch.EventRule(
            name,
            description="Keeps a Ray cluster's Lambda function active",
            schedule_expression="rate(1 day)",
            tags=tags,
            opts=self._child(),
        )
        permission = aws.lambda_.Permission(
            name,
            statement_id="daily",
            action="lambda:InvokeFunction",
            function=self._function.name,
            principal="events.amazonaws.com",
            source_arn=rule.arn,
            opts=self._child(),
        )
        aws.cloudwatch.EventTarget(
            name,
            rule=rule.name,
            target_id="daily",
            arn=self._function.arn,
            opts=self._child(depends_on=[permission]),
        )

    def terminate_workers_on_delete(
        self, using: list[pulumi.Resource], owns_subnets: bool
    ) -> pulumi.Resource:
        """Returns a resource that stands for the instances which the autoscaler launches.

        What they are `using` is deleted later. The head must depend on it, so that the head is gone
        first and launches no more.
        """
        token = self._deployed.generated_token_parameter
        event = {"action": "workers", "token_parameter": token, "owns_subnets": owns_subnets}
        event |= drop_empty({"named_token": self._named_token})  # which may be the generated one
        return self._invoke("workers", event, self._child(depends_on=using), lifecycle_scope="CRUD")

    def empty_subnet_on_delete(
        self, position: int, subnet: str, is_safeguarded: bool
    ) -> pulumi.Resource:
        """Returns a resource that Pulumi deletes before it deletes or replaces the subnet.

        For a safeguarded cluster it is only forgotten, and AWS refuses to delete a subnet in use.
        """
        event = {"action": SUBNET, "subnet": subnet}
        opts = self._child(
            delete_before_replace=True, protect=False, retain_on_delete=is_safeguarded or None
        )
        triggers = {"subnet": with_outputs(subnet)}
        return self._invoke(
            f"{SUBNET}.{position}", event, opts, lifecycle_scope="CRUD", triggers=triggers
        )

    def record_edit(self, sha256: str, workers: pulumi.Resource) -> aws.lambda_.Invocation:
        """Returns a new value at every edit, so that a revert waits again too.

        It generates the token only once `workers` is there to delete it again.
        """
        event = {"action": EDIT, "sha256": sha256}
        opts = self._child(depends_on=[workers], protect=False)
        return self._invoke(EDIT, event | self._token, opts, triggers=with_outputs(event))

    def wait_until_ready(
        self,
        head: str,
        sha256: str,
        with_workers: bool,
        triggers: Json,
        after: list[pulumi.Resource],
    ) -> aws.lambda_.Invocation:
        """Fails with the cause, unless this head comes to run this cluster YAML.

        It also runs whenever one of the `triggers` changes.
        """
        event = {"action": READY, "head": head, "sha256": sha256, "with_workers": with_workers}
        values = pulumi.Output.from_input({"head": with_outputs(head), **triggers})
        # Every edit replaces it, which `protect` would forbid. Unlike a failed update, a failed
        # replacement is tried again.
        opts = self._child(depends_on=after, protect=False)
        return self._invoke(READY, event | self._token, opts, triggers=values.apply(drop_empty))

    def suspend(self, edit: aws.lambda_.Invocation) -> aws.lambda_.Invocation:
        """Terminates every instance. Pulumi deletes the head last, and it would launch more.

        It runs at each edit, since an update that fails to resume leaves this in the state.
        """
        opts = self._child(protect=False)
        return self._invoke(SUSPEND, {"action": SUSPEND}, opts, triggers={"edit": edit.result})

    def _invoke(
        self, name: str, event: Json, opts: pulumi.ResourceOptions, **arguments: Any
    ) -> aws.lambda_.Invocation:
        event = {"action": event["action"], "cluster": self._deployed.cluster_name, **event}
        return aws.lambda_.Invocation(
            f"{self._name}-{name}",
            function_name=self._function.name,
            input=pulumi.Output.json_dumps(with_outputs(event)),
            opts=opts,
            **arguments,
        )
