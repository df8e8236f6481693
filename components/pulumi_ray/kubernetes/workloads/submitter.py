"""The pod that submits a RayJob.

KubeRay's own submitter pastes the entrypoint into its shell, which expands `$NAME` there and runs
whatever follows `&&` outside the cluster. This one hands the job to Ray's API as data.
"""

import contextlib
import json

from pulumi_ray import remote
from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, by_name, dig, merge
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.features import code
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import placement, pods
from pulumi_ray.kubernetes.workloads.settings import JobSpec
from pulumi_ray.ports import ray_start

CONTAINER = "submitter"
# KubeRay's defaults.
RESOURCES = {
    "requests": {"cpu": "500m", "memory": "200Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}
_ARGUMENTS = {
    "entrypoint": "entrypoint",
    "runtimeEnvYAML": "runtime_env",
    "metadata": "metadata",
    "entrypointNumCpus": "entrypoint_num_cpus",
    "entrypointNumGpus": "entrypoint_num_gpus",
    "entrypointResources": "entrypoint_resources",
}


def is_needed(job: object) -> bool:
    """Whether a RayJob needs a submitter pod, and has brought none of its own."""
    mode = dig(job, "submissionMode") or "K8sJobMode"
    containers = by_name(dig(job, "submitterPodTemplate", "spec", "containers")) or [CONTAINER]
    return mode == "K8sJobMode" and CONTAINER in containers and bool(dig(job, "rayClusterSpec"))


def template(name: str, spec: JobSpec, job: Json, platform: Platform) -> Json:
    """Returns the submitter's pod template for `job`, the finished spec of a RayJob."""
    token = spec.uses_token(platform.operator.version)
    arguments = _arguments({key: job[key] for key in _ARGUMENTS if key in job})
    head_pod = dig(job, "rayClusterSpec", "headGroupSpec", "template", "spec")
    image = dig(head_pod, "containers", 0, "image")
    variables = {"JOB": arguments}
    if "deletionStrategy" in job:  # no rule of which can match a stopped job, unless it has failed
        variables["FAIL_IF_STOPPED"] = "1"
    container = {
        "name": CONTAINER,
        "image": image,
        "command": [
            "python",
            "-c",
            pods.escape_expansions(remote.read_source("submitter/submit.py")),
        ],
        "env": pods.env_list(pods.without_token_mode(ray_start.auth_variables(token)) | variables),
        "resources": RESOURCES,
        **pods.privileges(spec.head),
    }
    tagged = labels.pod_labels_from_tags(spec.tags) | spec.pod_labels
    pod: Json = {
        "metadata": {
            "labels": tagged | labels.selector(name, spec),
            "annotations": pods.DO_NOT_EVICT | spec.pod_annotations,
        },
        "spec": {
            **pods.common_pod_fields(name, spec, spec.head),
            "restartPolicy": "Never",
            "containers": [container],
        },
    }
    if spec.files:  # Ray opens the paths in a runtime environment here
        pod = merge(
            pod, code.pod_additions(name, spec, CONTAINER, image, pods.privileges(spec.head))
        )
    return placement.with_node_constraints(
        pod, placement.as_submitter(spec.head), platform.has_node_autoscaler
    )


@accepts_placeholders
def _arguments(fields: Json) -> str:
    """Returns the arguments of Ray's `submit_job`, as JSON."""
    arguments = {_ARGUMENTS[key]: value for key, value in fields.items()}
    for name in ("runtime_env", "entrypoint_resources"):
        # Text that does not parse stays as it is, for `check` to report.
        if isinstance(text := arguments.get(name), str):
            with contextlib.suppress(yaml_reader.YamlError):
                arguments[name] = yaml_reader.safe_load(text)
    return json.dumps(arguments, ensure_ascii=False, default=str)
