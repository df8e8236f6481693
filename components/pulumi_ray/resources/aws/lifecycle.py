"""Invocations of the Lambda that waits for a head and ends its workers."""

from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_ray import remote
from pulumi_ray.render.ec2 import policies
from pulumi_ray.render.ec2.deployed import Deployed
from pulumi_ray.render.marks import READY
from pulumi_ray.resources.base import Child
from pulumi_ray.resources.inputs import as_placeholder, with_outputs


class Lifecycle:
    def __init__(self, name: str, deployed: Deployed, tags: dict[str, str], child: Child) -> None:
        self._name, self._deployed, self._child = name, deployed, child
        name = f"{name}-lifecycle"
        role = aws.iam.Role(
            name, assume_role_policy=policies.trust("lambda"), tags=tags, opts=child()
        )
        document = policies.lifecycle(deployed, as_placeholder("lifecycle role", role.arn))
        policy = aws.iam.RolePolicy(
            name, role=role.name, policy=with_outputs(document), opts=child()
        )
        self._function = aws.lambda_.Function(
            name,
            description="Waits for a Ray head to be ready, and ends its workers at destroy",
            code=pulumi.AssetArchive(
                {"lifecycle.py": pulumi.FileAsset(remote.path("lifecycle/lifecycle.py"))}
            ),
            handler="lifecycle.handler",
            runtime="python3.13",
            memory_size=256,
            timeout=900,
            role=role.arn,
            tags=tags,
            opts=child(depends_on=[policy]),
        )

    def workers(self, using: list[pulumi.Resource]) -> pulumi.Resource:
        """Stands for the instances that the autoscaler launches: deleting it ends them.

        Whatever they use is deleted after it. The head must depend on it, so that the head is gone
        first and launches no more.
        """
        event = {"token_parameter": self._deployed.own_token_parameter}
        return self._invoke("workers", event, self._child(depends_on=using), lifecycle_scope="CRUD")

    def ready(self, head: str, sha256: str, after: list[pulumi.Resource]) -> pulumi.Resource:
        """Fails with the step that went wrong, unless this head comes to run this cluster YAML."""
        event = {"head": head, "sha256": sha256}
        # Every edit replaces it, which `protect` would forbid. Unlike a failed update, a failed
        # replacement is tried again.
        opts = self._child(depends_on=after, protect=False)
        return self._invoke(READY, event, opts, triggers=with_outputs(event))

    def _invoke(
        self, action: str, event: dict[str, str], opts: pulumi.ResourceOptions, **more: Any
    ) -> pulumi.Resource:
        event = {"action": action, "cluster": self._deployed.cluster_name, **event}
        return aws.lambda_.Invocation(
            f"{self._name}-{action}",
            function_name=self._function.name,
            input=pulumi.Output.json_dumps(with_outputs(event)),
            opts=opts,
            **more,
        )
