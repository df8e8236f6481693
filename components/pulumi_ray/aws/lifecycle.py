"""Invocations of the Lambda that waits for a head and ends its workers."""

import pulumi
import pulumi_aws as aws

from pulumi_ray import remote
from pulumi_ray.component import Child
from pulumi_ray.inputs import late, restored
from pulumi_ray.render import policies
from pulumi_ray.render.deployed import Deployed


class Lifecycle:
    def __init__(self, name: str, deployed: Deployed, tags: dict[str, str], child: Child) -> None:
        self._name, self._deployed, self._child = name, deployed, child
        name = f"{name}-lifecycle"
        role = aws.iam.Role(
            name, assume_role_policy=policies.trust("lambda"), tags=tags, opts=child()
        )
        document = policies.lifecycle(deployed, late("lifecycle role", role.arn))
        self._policy = aws.iam.RolePolicy(
            name, role=role.name, policy=restored(document), opts=child()
        )
        self._function = aws.lambda_.Function(
            name,
            description="Waits for a Ray head to be ready, and ends its workers at destroy",
            code=pulumi.AssetArchive(
                {"lifecycle.py": pulumi.FileAsset(remote.path("lifecycle.py"))}
            ),
            handler="lifecycle.handler",
            runtime="python3.13",
            memory_size=256,
            timeout=900,
            role=role.arn,
            tags=tags,
            opts=child(depends_on=[self._policy]),
        )

    def workers(self, using: list[pulumi.Resource]) -> pulumi.Resource:
        """Stands for the instances that the autoscaler launches: deleting it ends them.

        Whatever they use is deleted after it. The head must depend on it, so that the head is gone
        first and launches no more.
        """
        token = self._deployed.own_token_parameter
        return self._invoke("workers", using, "CRUD", token_parameter=token)

    def ready(self, head: str, sha256: str, after: list[pulumi.Resource]) -> aws.lambda_.Invocation:
        """Fails with the step that went wrong, unless this head comes to run this cluster YAML."""
        return self._invoke("ready", after, "CREATE_ONLY", head=head, sha256=sha256)

    def _invoke(
        self, action: str, after: list[pulumi.Resource], scope: str, **arguments: str
    ) -> aws.lambda_.Invocation:
        event = {"action": action, "cluster": self._deployed.cluster_name, **arguments}
        return aws.lambda_.Invocation(
            f"{self._name}-{action}",
            function_name=self._function.name,
            input=pulumi.Output.json_dumps(restored(event)),
            lifecycle_scope=scope,
            # A failed update would be recorded as done. A failed replacement is tried again.
            triggers=restored(arguments) if scope == "CREATE_ONLY" else None,
            opts=self._child(depends_on=[self._policy, *after]),
        )
