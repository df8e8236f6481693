"""The service accounts of a workload that has an IAM role."""

import hashlib

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import accepts_placeholders, unknowns
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.workloads.pod_settings import PodSettings
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec

# KubeRay cuts a longer name short in an autoscaling head, which then names no account.
_LONGEST = 50


def account(name: str, spec: WorkloadSpec, pods: PodSettings) -> str | None:
    return _or_own(pods.service_account, name) if spec.iam else pods.service_account


@accepts_placeholders
def _or_own(given: str | None, name: str) -> str:
    """An Output may turn out to name none."""
    return given or _own_name(name)


def accounts(name: str, spec: WorkloadSpec) -> list[str]:
    """Each one that gets the workload's role."""
    found = (account(name, spec, pods) for pods in (spec.head, *spec.workers.values()))
    return list(dict.fromkeys(filter(None, found))) if spec.iam else []


def service_accounts(name: str, spec: WorkloadSpec) -> list[Json]:
    """None where every pod runs as an account of the user's."""
    metadata = labels.metadata(name, spec) | {"name": _own_name(name)}
    own = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    used = accounts(name, spec)
    return [own] if _own_name(name) in used or any(unknowns(used)) else []


def _own_name(name: str) -> str:
    """Not the workload's own, which KubeRay takes for the autoscaler's account."""
    if len(whole := f"{name}-iam") <= _LONGEST:
        return whole
    return f"{name[: _LONGEST - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
