"""A workload's `iam`: the service accounts through which its pods get an IAM role."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import accepts_placeholders, unknowns
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.workloads.pod_settings import PodSettings
from pulumi_ray.settings.shared import nodes_by_path

if TYPE_CHECKING:  # the workload's settings import the features
    from pulumi_ray.kubernetes.platform import Platform
    from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec

NAME_EKS_CLUSTER = (
    "Name the cluster with kubernetes.eks: {existing: NAME}, or in Python pass an EksCluster "
    "as eks."
)
# KubeRay truncates a longer name in an autoscaling head, which then names no account.
_LONGEST_NAME = 50


def account(name: str, spec: WorkloadSpec, pods: PodSettings) -> str | None:
    """Returns the name of the service account that these pods run as."""
    return _or_own_account(pods.service_account, name) if spec.iam else pods.service_account


def accounts(name: str, spec: WorkloadSpec) -> list[str]:
    """Returns the names of the service accounts that get the workload's role."""
    if not spec.iam:
        return []
    names = (account(name, spec, pods) for pods in (spec.head, *spec.workers.values()))
    return list(dict.fromkeys(filter(None, names)))


def service_accounts(name: str, spec: WorkloadSpec, platform: Platform) -> list[Json]:
    """Returns the workload's own account, unless every pod runs as one of the user's."""
    used = accounts(name, spec)
    if _own_account(name) not in used and not any(unknowns(used)):
        return []
    metadata = labels.metadata(name, spec) | {"name": _own_account(name)}
    return [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}]


def problems(spec: WorkloadSpec, platform: Platform) -> Iterator[Problem]:
    if not spec.iam:
        return
    override = ("pod_template", "spec", "serviceAccountName")
    for path, group in nodes_by_path(spec.head, spec.workers).items():
        if dig(dict(group), *override):
            message = "This override would take the pods away from the role that iam gives them."
            yield error((*path, *override), message, "Set service_account instead.")
    if not platform.is_eks:
        message = (
            "There is no AWS account to create a role in, since this cluster is not known to be "
            "on EKS."
        )
        yield error(("iam",), message, NAME_EKS_CLUSTER)


@accepts_placeholders
def _or_own_account(service_account: str | None, workload: str) -> str:
    """An Output may turn out to name no account."""
    return service_account or _own_account(workload)


def _own_account(workload: str) -> str:
    """It differs from the workload's name, which KubeRay takes for the autoscaler's account."""
    if len(name := f"{workload}-iam") <= _LONGEST_NAME:
        return name
    return f"{workload[: _LONGEST_NAME - 9]}-{hashlib.sha256(workload.encode()).hexdigest()[:8]}"
