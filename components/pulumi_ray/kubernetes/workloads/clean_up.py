"""What KubeRay deletes when a job ends: a failed job loses its workers, and later its head.

That takes `deletionRules`, which exclude `shutdownAfterJobFinishes`. An operator that does not take
them fails the job, so they are a default only where the operator is known to.
"""

import re
from collections.abc import Iterator

from pulumi_ray.core.data import Json, by_name, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.kubernetes.labels import KUEUE_QUEUE
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.workloads import job_runs, submitter
from pulumi_ray.kubernetes.workloads.settings import JobSpec
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.images import kuberay_version

SETTING = "keep_failed_head_minutes"
DEFAULT_MINUTES = 15
_GATE = "RayJobDeletionPolicy"
# With this variable the operator deletes finished RayJobs, but none that has rules.
_DELETES_JOBS = "DELETE_RAYJOB_CR_AFTER_JOB_FINISHES"
# Whoever overrides one of these has their own plan for the job's end.
_OWN_PLAN = {
    *("clusterSelector", "deletionStrategy", "managedBy", "shutdownAfterJobFinishes"),
    *("suspend", "ttlSecondsAfterFinished"),
}


def fields(spec: JobSpec, job: Json, operator: OperatorSpec) -> Json:
    """Returns the fields that keep the head of `job`, the finished spec of a RayJob, if any."""
    minutes = spec.keep_failed_head_minutes
    if minutes is None and not operator.existing and _installs_support(operator):
        minutes = _default_minutes(spec, job)
    # Before KubeRay 1.6, no rule matches a job that misses its deadline or loses its head.
    if not (minutes and spec.clean_up and versions.DELETION_POLICY.holds(kuberay=operator.version)):
        return {}
    delay, failed = spec.clean_up_delay_seconds, {"jobDeploymentStatus": "Failed"}
    rules = [_rule("DeleteCluster", {"jobStatus": "SUCCEEDED"}, delay)]
    if _can_delete_workers(job):
        rules.append(_rule("DeleteWorkers", failed, delay))
    rules.append(_rule("DeleteCluster", failed, max(delay, minutes * 60)))
    return {
        "shutdownAfterJobFinishes": False,
        "ttlSecondsAfterFinished": 0,
        "deletionStrategy": {"deletionRules": rules},
    }


def _rule(policy: str, condition: Json, seconds: int) -> Json:
    return {"policy": policy, "condition": condition | {"ttlSeconds": seconds}}


def _can_delete_workers(job: Json) -> bool:
    """KubeRay refuses to with an autoscaler, which deletes them itself once they are idle."""
    cluster = dig(job, "rayClusterSpec")
    return bool(dig(cluster, "workerGroupSpecs")) and not dig(cluster, "enableInTreeAutoscaling")


def _default_minutes(spec: JobSpec, job: Json) -> int:
    """Returns 0 where a head that stays would hold GPUs or workers, or defeat the deadline."""
    overridden = dig(spec.manifest, *spec.kind.body_path)
    if isinstance(overridden, dict) and _OWN_PLAN & overridden.keys():
        return 0
    # Kueue suspends a job, which needs the older field.
    if dig(spec.tags, KUEUE_QUEUE) or dig(spec.manifest, "metadata", "labels", KUEUE_QUEUE):
        return 0
    if spec.head.gpu or not submitter.is_needed(job):
        return 0
    if spec.retries:  # with the rules, a job that someone stops has failed, and would run again
        return 0
    goes_on = spec.deadline_seconds or any(group.min for group in spec.workers.values())
    return 0 if goes_on and not _can_delete_workers(job) else DEFAULT_MINUTES


def minutes_for_live(
    spec: JobSpec, manifest: Json, live: Json | None, deployments: list[Json] | None
) -> int | None:
    """Returns the setting as it applies to a live job.

    `deployments` are those of an `existing` operator, as far as the stack may see them.
    """
    minutes, body = spec.keep_failed_head_minutes, spec.kind.body_path
    has_rules = bool(dig(live, *body, "deletionStrategy"))
    if live and job_runs.has_started(live) and not has_rules:
        is_same = job_runs.is_same_run(job_runs.digests(live), job_runs.digests(manifest))
        # Its submitter would not fail a stopped job, whose cluster no rule would then delete.
        if is_same and (minutes is None or not job_runs.has_ended(live)):
            return 0
    if minutes is not None or deployments is None:
        return minutes
    is_supported = all(map(_runs_with_support, deployments)) if deployments else has_rules
    return _default_minutes(spec, dig(manifest, *body)) if is_supported else None


def _is_gate_off(operator: OperatorSpec) -> bool:
    return dig(by_name(operator.values.get("featureGates")), _GATE, "enabled") is False


def _installs_support(operator: OperatorSpec) -> bool:
    return not _is_gate_off(operator) and not _deletes_jobs(operator.values)


def _runs_with_support(deployment: Json) -> bool:
    container = _container(deployment)
    tag = kuberay_version(container.get("image", ""))
    is_recent = bool(tag and versions.DELETION_POLICY.holds(kuberay=tag))
    return is_recent and not _runs_with_gate_off(deployment) and not _deletes_jobs(container)


def _runs_with_gate_off(deployment: Json) -> bool:
    words = (word for key in ("command", "args") for word in _container(deployment).get(key, ()))
    return any(re.search(rf"{_GATE} *= *[fF0]", word) for word in words)


def _container(deployment: Json) -> Json:
    return dig(deployment, "spec", "template", "spec", "containers", 0) or {}


def _deletes_jobs(holder: Json) -> bool:
    return str(dig(by_name(holder.get("env")), _DELETES_JOBS, "value")).lower() == "true"


def problems(
    spec: JobSpec, operator: OperatorSpec, deployments: list[Json] | None = None
) -> Iterator[Problem]:
    """Reports a value of the setting that cannot take effect."""
    if not spec.keep_failed_head_minutes:
        return
    if not spec.clean_up:
        message = f"{SETTING} has no effect, since with clean_up off the whole cluster stays."
        yield error((SETTING,), message, "Remove one of the two.")
    elif not versions.DELETION_POLICY.holds(kuberay=operator.version):
        message = f"KubeRay {operator.version} cannot keep the head of a failed job alone."
        fix = f"Use {versions.DELETION_POLICY}, or keep all with clean_up_delay_seconds."
        yield error((SETTING,), message, fix)
    elif _is_gate_off(operator) or any(map(_runs_with_gate_off, deployments or ())):
        message = f"The operator's feature gate {_GATE} is off, so KubeRay would fail the job."
        yield error((SETTING,), message, f"Turn the gate on, or remove {SETTING}.")
