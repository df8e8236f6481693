"""`iam`: the nodes' instance profiles, and their access to the user's data in S3."""

from typing import Annotated

from pulumi_ray.aws.policies import s3_statements
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.features.base import (
    DATA_POLICY,
    ClusterSpec,
    Contribution,
    Feature,
    Grant,
    Rights,
)
from pulumi_ray.formats.located import Located
from pulumi_ray.settings.iam import WorkloadIam
from pulumi_ray.settings.types import INPUT, matches_pattern
from pulumi_ray.upstream.listeners import ROLES

ProfileName = Annotated[
    str,
    matches_pattern(
        r"[\w+=,.@-]{1,128}", "the name of an instance profile", "Give its name, not its ARN."
    ),
    INPUT,
]


class Iam(WorkloadIam):
    """What the instances may do in AWS."""

    head_profile: ProfileName | None = None
    """An existing instance profile for the head. Its role gets the autoscaler's policy."""
    worker_profile: ProfileName | None = None
    """An existing instance profile for the workers."""


def _contribute(spec: ClusterSpec, deployed: Deployed) -> Contribution:
    read, write = spec.iam.s3_read, spec.iam.s3_write
    if not (read or write):
        return Contribution()
    return Contribution(
        grants=[
            Grant(DATA_POLICY, role, s3_statements, [read, write, deployed.role_arns[role]])
            for role in ROLES
        ]
    )


def _rights(settings: Located) -> Rights:
    def uris(key: str) -> set[str]:
        return {uri.text.removesuffix("/") for uri in settings.at("iam", key).items}

    return {"the right to write to": uris("s3_write"), "the right to read": uris("s3_read")}


IAM = Feature(_contribute, rights=_rights)
