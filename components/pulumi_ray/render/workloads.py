"""RayCluster, RayJob and RayService manifests."""

import re

from pulumi_ray import versions
from pulumi_ray.data import Json, override, present
from pulumi_ray.placeholders import Late
from pulumi_ray.render import pods, start, submitter
from pulumi_ray.spec.platform import Platform
from pulumi_ray.spec.ports import Ports
from pulumi_ray.spec.shared import LABEL_KEY, LABEL_VALUE
from pulumi_ray.spec.workloads import JobSpec, Redis, WorkloadSpec
from pulumi_ray.yamltext import to_yaml

QUEUE_LABEL = "volcano.sh/queue-name"
PRIORITY_LABEL = "ray.io/priority-class-name"
# On every pod of a workload. KubeRay's own labels hold a name that changes for jobs and services.
WORKLOAD_LABEL = "pulumi-ray/workload"


def pod_selector(name: str, spec: WorkloadSpec) -> dict[str, str]:
    return {WORKLOAD_LABEL: f"{spec.kind.removeprefix('Ray').lower()}.{name}"}


def tag_labels(spec: WorkloadSpec) -> dict[str, str]:
    return {
        key: value
        for key, value in spec.tags.items()
        if re.fullmatch(LABEL_KEY, key, re.ASCII)
        and not isinstance(value, Late)
        and re.fullmatch(LABEL_VALUE, value, re.ASCII)
    }


def workload(name: str, spec: WorkloadSpec, platform: Platform) -> Json:
    token = spec.uses_token(platform.operator.version)
    pod_labels = pod_selector(name, spec)
    cluster = _cluster(spec, platform, token, pod_labels)
    # KubeRay reads these on the top-level object, for jobs and services as for clusters.
    gang = present({QUEUE_LABEL: spec.queue, PRIORITY_LABEL: spec.priority_class})
    labels = tag_labels(spec) | (gang if platform.volcano.enabled else {})
    manifest: Json = {
        "apiVersion": "ray.io/v1",
        "kind": spec.kind,
        "metadata": present({"name": name, "namespace": spec.namespace, "labels": labels}),
        "spec": _job(spec, cluster) if isinstance(spec, JobSpec) else cluster,
    }
    if isinstance(spec, JobSpec):
        job = override(manifest, spec.manifest).get("spec")
        if isinstance(job, dict) and job.get("submissionMode", "K8sJobMode") == "K8sJobMode":
            manifest["spec"]["submitterPodTemplate"] = submitter.template(
                spec, job, token, pod_labels
            )
    return override(manifest, spec.manifest)


def _cluster(spec: WorkloadSpec, platform: Platform, token: bool, labels: Json) -> Json:
    groups = [
        {
            "groupName": name,
            "replicas": group.min,
            "minReplicas": group.min,
            "maxReplicas": group.max,
            "numOfHosts": group.hosts,
            **pods.group(spec, group, "workers", token, labels),
        }
        for name, group in spec.workers.items()
    ]
    auth = present({"mode": "token", "secretName": spec.token_secret})
    return present(
        {
            "rayVersion": spec.ray_version,
            "authOptions": auth if token else None,
            "enableInTreeAutoscaling": spec.autoscales or None,
            "autoscalerOptions": _autoscaler(spec, platform, token) if spec.autoscales else None,
            "gcsFaultToleranceOptions": spec.redis and _fault_tolerance(spec.redis),
            "headGroupSpec": pods.group(spec, spec.head, "head", token, labels),
            "workerGroupSpecs": groups,
        }
    )


def _autoscaler(spec: WorkloadSpec, platform: Platform, token: bool) -> Json:
    options = {
        "version": "v2",
        "idleTimeoutSeconds": spec.idle_timeout_minutes * 60,
        "env": pods.env(pods.own_variables(start.variables(spec.ports, "head", token))),
        "securityContext": pods.RESTRICTED,
    }
    can_be_told = versions.AUTOSCALER_GCS_ADDRESS.holds(
        ray=spec.ray_version, kuberay=platform.operator.version
    )
    if spec.ports.gcs != Ports().gcs and can_be_told:
        # One string for `bash -c`. Kubernetes fills in the two names.
        options["args"] = [
            "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) "
            f"--cluster-namespace $(RAY_CLUSTER_NAMESPACE) --gcs-address 127.0.0.1:{spec.ports.gcs}"
        ]
    return options


def _fault_tolerance(redis: Redis) -> Json:
    return present(
        {
            "redisAddress": redis.address,
            "redisUsername": redis.username and pods.from_secret(redis.username),
            "redisPassword": redis.password and pods.from_secret(redis.password),
            "externalStorageNamespace": redis.storage_namespace,
        }
    )


def _job(spec: JobSpec, cluster: Json) -> Json:
    return present(
        {
            "entrypoint": spec.entrypoint,
            "runtimeEnvYAML": to_yaml(spec.runtime_env) if spec.runtime_env else None,
            "activeDeadlineSeconds": spec.deadline_seconds,
            "backoffLimit": spec.retries,
            "shutdownAfterJobFinishes": spec.clean_up,
            "ttlSecondsAfterFinished": spec.clean_up_delay_seconds,
            "rayClusterSpec": cluster,
        }
    )
