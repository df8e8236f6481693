"""`files`: local files reach every node through the cluster's bucket."""

import hashlib
from collections.abc import Iterator

from pulumi_ray.aws.policies import allow, partition_of
from pulumi_ray.core.data import Json
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.features.base import (
    NODE_POLICY,
    ClusterSpec,
    Contribution,
    Feature,
    Grant,
    Upload,
)
from pulumi_ray.remote.shared.bucket import files_key
from pulumi_ray.settings.files import files_problems
from pulumi_ray.upstream.listeners import ROLES


def _contribute(spec: ClusterSpec, deployed: Deployed) -> Contribution:
    if not spec.files:
        return Contribution()
    files: Json = {}
    contribution = Contribution(agent={"files": files})
    for destination, source in spec.files.items():
        # An edit of the files keeps the key, so it replaces no resource.
        key = files_key(f"{hashlib.sha256(destination.encode()).hexdigest()[:12]}.zip")
        package = source.package
        files[destination] = {"key": key, "sha256": package.digest, "is_file": package.is_file}
        contribution.resources.append(Upload(f"files{destination}", key, package.archive))
    for role in ROLES:
        arguments = [deployed.cluster_name, deployed.role_arns[role]]
        contribution.grants.append(Grant(NODE_POLICY, role, _download_statements, arguments))
    return contribution


def _download_statements(bucket: str, role_arn: str) -> Iterator[Json]:
    yield allow(["s3:GetObject"], [f"arn:{partition_of(role_arn)}:s3:::{bucket}/{files_key('*')}"])


FILES = Feature(_contribute, rules=(lambda spec: files_problems(spec.files),))
