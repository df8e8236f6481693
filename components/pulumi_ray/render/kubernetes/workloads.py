"""RayCluster, RayJob and RayService manifests."""

from collections.abc import Callable, Mapping
from typing import Any

from pulumi_ray.core.data import Json, merge, override, present
from pulumi_ray.core.yaml_dialects import KUBERNETES, RAY
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.render.kubernetes import exposure, labels, pods, submitter, updates
from pulumi_ray.spec.kubernetes.platform import Platform
from pulumi_ray.spec.kubernetes.workloads import JobSpec, Redis, ServiceSpec, WorkloadSpec
from pulumi_ray.spec.ports import Ports
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.kinds import CLUSTER, JOB, SERVICE, Kind, for_each_kind
from pulumi_ray.upstream.volcano import PRIORITY_LABEL, QUEUE_LABEL

# The settings of a job that are fields of a RayJob as they are.
JOB_FIELDS = {
    "deadline_seconds": "activeDeadlineSeconds",
    "retries": "backoffLimit",
    "clean_up": "shutdownAfterJobFinishes",
    "clean_up_delay_seconds": "ttlSecondsAfterFinished",
}


def workload(name: str, spec: WorkloadSpec, platform: Platform) -> Json:
    cluster = _cluster(spec, platform.operator.version, labels.selector(name, spec))
    body = _BODIES[spec.kind](name, spec, platform, cluster)
    # KubeRay reads these on the top-level object, for jobs and services as for clusters.
    gang = present({QUEUE_LABEL: spec.queue, PRIORITY_LABEL: spec.priority_class})
    metadata = labels.metadata(name, spec, more=gang if platform.volcano.enabled else {})
    derived = {
        "apiVersion": kinds.API_VERSION,
        "kind": spec.kind.name,
        "metadata": metadata,
        "spec": body,
    }
    return updates.mark_unwatched(override(derived, spec.manifest))


def _cluster(spec: WorkloadSpec, kuberay: str, pod_labels: Json) -> Json:
    groups = [
        {
            "groupName": name,
            # The autoscaler's to set. Until it does, KubeRay starts minReplicas.
            **({} if spec.autoscales else {"replicas": group.min}),
            "minReplicas": group.min,
            "maxReplicas": group.max,
            "numOfHosts": group.hosts,
            **pods.group(spec, group, "workers", kuberay, pod_labels),
        }
        for name, group in spec.workers.items()
    ]
    auth = present({"mode": "token", "secretName": spec.token_secret})
    return present(
        {
            "rayVersion": spec.ray_version,
            "authOptions": auth if spec.uses_token(kuberay) else None,
            "enableInTreeAutoscaling": spec.autoscales or None,
            "autoscalerOptions": _autoscaler(spec, kuberay) if spec.autoscales else None,
            "gcsFaultToleranceOptions": spec.redis and _fault_tolerance(spec.redis),
            "headGroupSpec": pods.group(spec, spec.head, "head", kuberay, pod_labels),
            "workerGroupSpecs": groups,
        }
    )


def _autoscaler(spec: WorkloadSpec, kuberay: str) -> Json:
    options = {
        "version": "v2",
        "idleTimeoutSeconds": spec.idle_timeout_minutes * 60,
        "env": pods.env(pods.variables(spec, spec.ports, "head", kuberay)),
        **pods.privileges(spec.head),
    }
    can_be_told = versions.AUTOSCALER_GCS_ADDRESS.holds(ray=spec.ray_version, kuberay=kuberay)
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


def _job(name: str, spec: JobSpec, platform: Platform, cluster: Json) -> Json:
    overridden = override({"spec": {"rayClusterSpec": cluster}}, spec.manifest).get("spec")
    reader = RAY if submitter.is_wanted(overridden) else KUBERNETES
    job = present(
        {
            "entrypoint": spec.entrypoint,
            "runtimeEnvYAML": to_yaml(spec.runtime_env, reader) if spec.runtime_env else None,
            **{field: getattr(spec, setting) for setting, field in JOB_FIELDS.items()},
            "rayClusterSpec": cluster,
        }
    )
    final = override({"spec": job}, spec.manifest).get("spec", {})
    if submitter.is_wanted(final):
        token, pod_labels = spec.uses_token(platform.operator.version), labels.selector(name, spec)
        job["submitterPodTemplate"] = submitter.template(spec, final, token, pod_labels)
    return job


def _service(name: str, spec: ServiceSpec, platform: Platform, cluster: Json) -> Json:
    listening = {"http_options": {"host": "0.0.0.0", "port": spec.ports.serve}}
    return present(
        {
            "serveConfigV2": to_yaml(merge(listening, spec.serve_config), KUBERNETES),
            "serveService": exposure.load_balancer(spec),
            "rayClusterConfig": cluster,
        }
    )


# A manifest's `spec`, around that of its cluster.
_BODIES: Mapping[Kind, Callable[[str, Any, Platform, Json], Json]] = for_each_kind(
    {CLUSTER: lambda name, spec, platform, cluster: cluster, JOB: _job, SERVICE: _service}
)
