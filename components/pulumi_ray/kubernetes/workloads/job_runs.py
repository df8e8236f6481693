"""What a job computes, as distinct from how it is scheduled, scaled and watched.

Only an edit to the former runs a job again.
"""

import hashlib
import json
from collections.abc import Iterable

from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.kubernetes.workloads import inferred, pods, submitter

# The ConfigMap that records a job's run, and its annotations.
RECORD_SUFFIX = "-run"
RUN, FAILURE = "pulumi-ray/run", "pulumi-ray/failure"

_JOB = (
    *("clusterSelector", "entrypoint", "entrypointNumCpus", "entrypointNumGpus"),
    *("entrypointResources", "jobId", "metadata", "runtimeEnvYAML", "submissionMode"),
)
_CLUSTER = ("authOptions", "gcsFaultToleranceOptions", "rayVersion", "tlsOptions")
_GROUP = ("labels", "numOfHosts", "rayStartParams", "resources")
_POD = ("hostNetwork", "runtimeClassName", "securityContext", "serviceAccountName", "volumes")
_CONTAINER_LISTS = ("containers", "initContainers")
_CONTAINER = (
    *("args", "command", "env", "envFrom", "image"),
    *("resources", "securityContext", "volumeMounts", "workingDir"),
)


def defining_paths(job: Json) -> list[str]:
    """Returns the Pulumi property paths of a RayJob that `digests` covers."""
    cluster = "spec.rayClusterSpec"
    groups = [f"{cluster}.headGroupSpec", f"{cluster}.workerGroupSpecs[*]"]
    templates = [f"{group}.template" for group in groups]
    if _custom_submitter(job):
        templates.append("spec.submitterPodTemplate")
    in_containers = [f"{name}[*].{key}" for name in _CONTAINER_LISTS for key in _CONTAINER]
    return [
        *(f"spec.{key}" for key in _JOB),
        *(f"{cluster}.{key}" for key in _CLUSTER),
        *(f"{group}.{key}" for group in groups for key in _GROUP),
        *(f"{template}.spec.{key}" for template in templates for key in (*_POD, *in_containers)),
    ]


def digests(job: Json) -> dict[str, str]:
    """Returns one digest for a RayJob with its head, and one for each worker group."""
    spec = {"submissionMode": "K8sJobMode"} | inferred.without(like_kuberay(job))["spec"]
    cluster = spec.get("rayClusterSpec")
    head = _group(dig(cluster, "headGroupSpec"))
    by_name: Json = {
        "job": [_pick(spec, _JOB), _pick(cluster, _CLUSTER), head, _pod(_custom_submitter(job))]
    }
    for group in dig(cluster, "workerGroupSpecs") or []:
        by_name[f"workers.{dig(group, 'groupName')}"] = _group(group)
    return {name: _digest(fields) for name, fields in by_name.items()}


def _digest(fields: object) -> str:
    # `vars` is for the provider's own types, such as `VolumeArgs`. An Output's 1 may come as 1.0.
    plain = json.loads(json.dumps(fields, default=vars), parse_int=float)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def is_same_run(before: dict[str, str], after: dict[str, str]) -> bool:
    """Compares two results of `digests`. A group that comes or goes only changes the capacity."""
    return all(before[name] == after[name] for name in before.keys() & after.keys())


def has_started(live: Json) -> bool:
    """Whether the entrypoint of a RayJob may have been submitted."""
    return bool(dig(live, "status", "dashboardURL") or dig(live, "status", "jobStatus"))


def has_ended(live: Json) -> bool:
    return dig(live, "status", "jobDeploymentStatus") in ("Complete", "Failed", "ValidationFailed")


def _custom_submitter(job: Json) -> object:
    """Returns the user's submitter, if any. Ours only passes the job on, so it does not count."""
    spec = job["spec"]
    return None if submitter.is_needed(spec) else dig(spec, "submitterPodTemplate")


def _group(group: object) -> Json:
    return _pick(group, _GROUP) | _pod(dig(group, "template"))


def _pod(template: object) -> Json:
    pod = dig(template, "spec")
    lists = {name: [*map(_container, dig(pod, name) or [])] for name in _CONTAINER_LISTS}
    return _pick(pod, _POD) | lists


def _container(container: object) -> Json:
    env = [
        item for item in dig(container, "env") or [] if dig(item, "name") not in pods.OPEN_METRICS
    ]
    return drop_empty(_pick(container, _CONTAINER) | {"env": env})


def _pick(holder: object, keys: Iterable[str]) -> Json:
    return drop_empty({key: dig(holder, key) for key in keys})
