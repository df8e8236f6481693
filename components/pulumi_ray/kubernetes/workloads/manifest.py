"""Generates RayCluster, RayJob, RayCronJob and RayService manifests."""

from collections.abc import Callable, Mapping
from typing import Any

from pulumi_ray.core.data import Json, dig, drop_empty, merge, override
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.core.yaml_dialects import KUBERNETES, RAY
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.features import code
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import (
    clean_up,
    exposure,
    grpc,
    inferred,
    pods,
    submitter,
    updates,
)
from pulumi_ray.kubernetes.workloads.settings import (
    ClusterSpec,
    JobSpec,
    Redis,
    ServiceSpec,
    WorkloadSpec,
)
from pulumi_ray.settings.ports import Ports
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.kinds import CLUSTER, CRON_JOB, JOB, SERVICE, Kind, for_each_kind

# The settings of a job that are fields of a RayJob as they are.
JOB_FIELDS = {
    "deadline_seconds": "activeDeadlineSeconds",
    "retries": "backoffLimit",
    "clean_up": "shutdownAfterJobFinishes",
    "clean_up_delay_seconds": "ttlSecondsAfterFinished",
}


def workload_manifest(name: str, spec: WorkloadSpec, platform: Platform) -> Json:
    if spec.ports.serve_grpc:  # a service that has no gRPC methods does not listen on it
        spec = grpc.with_port(spec)
    cluster = _cluster_spec(name, spec, platform)
    body = _SPEC_BUILDERS[spec.kind](name, spec, platform, cluster)
    metadata = labels.metadata(name, spec, more=platform.scheduler.workload_labels(spec))
    manifest = {
        "apiVersion": kinds.API_VERSION,
        "kind": spec.kind.name,
        "metadata": metadata,
        "spec": body,
    }
    return updates.mark_unwatched(inferred.add(override(manifest, spec.manifest), spec, platform))


def _has_autoscaler(spec: WorkloadSpec, kuberay: str) -> bool:
    """A RayCluster gets an autoscaler before it needs one, since adding it replaces the head."""
    if spec.autoscaling is not None or spec.kind.makes_cluster or spec.autoscales:
        return spec.autoscales
    finds_gcs = spec.ports.gcs == Ports().gcs or _autoscaler_takes_gcs_address(spec, kuberay)
    # With Redis, KubeRay rewrites the cluster and drops an empty list of groups.
    return finds_gcs and bool(spec.workers or not spec.redis)


def _autoscaler_takes_gcs_address(spec: WorkloadSpec, kuberay: str) -> bool:
    return versions.AUTOSCALER_GCS_ADDRESS.holds(ray=spec.ray_version, kuberay=kuberay)


def _cluster_spec(name: str, spec: WorkloadSpec, platform: Platform) -> Json:
    kuberay = platform.operator.version
    autoscales = _has_autoscaler(spec, kuberay)
    groups = [
        {
            "groupName": key,
            # The autoscaler's to set. Until it does, KubeRay starts minReplicas.
            **({} if autoscales else {"replicas": group.min}),
            "minReplicas": group.min,
            "maxReplicas": group.max,
            "numOfHosts": group.hosts,
            **pods.group_spec(name, spec, group, "workers", platform),
        }
        for key, group in spec.workers.items()
    ]
    auth = drop_empty({"mode": "token", "secretName": spec.token_secret})
    return drop_empty(
        {
            "rayVersion": spec.ray_version,
            "authOptions": auth if spec.uses_token(kuberay) else None,
            "enableInTreeAutoscaling": autoscales or None,
            "autoscalerOptions": _autoscaler_options(spec, kuberay) if autoscales else None,
            "gcsFaultToleranceOptions": spec.redis and _fault_tolerance(spec.redis),
            "headGroupSpec": pods.group_spec(name, spec, spec.head, "head", platform),
            "workerGroupSpecs": groups,
        }
    )


def _autoscaler_options(spec: WorkloadSpec, kuberay: str) -> Json:
    options = {
        "version": "v2",
        "idleTimeoutSeconds": spec.idle_timeout_minutes * 60,
        "env": pods.env_list(pods.ray_variables(spec, spec.ports, "head", kuberay)),
        **pods.privileges(spec.head),
    }
    if spec.ports.gcs != Ports().gcs and _autoscaler_takes_gcs_address(spec, kuberay):
        # One string for `bash -c`. Kubernetes fills in the two names.
        options["args"] = [
            "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) "
            f"--cluster-namespace $(RAY_CLUSTER_NAMESPACE) --gcs-address 127.0.0.1:{spec.ports.gcs}"
        ]
    return options


def _fault_tolerance(redis: Redis) -> Json:
    return drop_empty(
        {
            "redisAddress": redis.address,
            "redisUsername": redis.username and pods.from_secret(redis.username),
            "redisPassword": redis.password and pods.from_secret(redis.password),
            "externalStorageNamespace": redis.storage_namespace,
        }
    )


def _ray_cluster(name: str, spec: ClusterSpec, platform: Platform, cluster: Json) -> Json:
    if "autoscalerOptions" in cluster and not spec.workers and not spec.redis:
        cluster = cluster | {"workerGroupSpecs": []}  # the autoscaler crashes without the list
    return cluster | ({"suspend": True} if spec.suspended else {})


def _ray_job(name: str, spec: JobSpec, platform: Platform, cluster: Json) -> Json:
    def overridden(job: Json) -> Any:
        own = drop_empty({"spec": dig(spec.manifest, *spec.kind.body_path)})
        return override({"spec": job}, own)["spec"]

    dialect = RAY if submitter.is_needed(overridden({"rayClusterSpec": cluster})) else KUBERNETES
    runtime_env = spec.runtime_env
    if spec.working_dir:
        runtime_env = runtime_env | {"working_dir": code.WORKING_DIR_URI}
    job = drop_empty(
        {
            "entrypoint": spec.entrypoint,
            "runtimeEnvYAML": to_yaml(runtime_env, dialect) if runtime_env else None,
            **{field: getattr(spec, setting) for setting, field in JOB_FIELDS.items()},
            "rayClusterSpec": cluster,
        }
    )
    job |= clean_up.fields(spec, overridden(job), platform.operator)
    if submitter.is_needed(final := overridden(job)):
        job["submitterPodTemplate"] = submitter.template(name, spec, final, platform)
        # A second submitter cannot tell a new head from the first, and would run the job again.
        job["submitterConfig"] = {"backoffLimit": 0}
    return job


def _ray_cron_job(name: str, spec: JobSpec, platform: Platform, cluster: Json) -> Json:
    job = _ray_job(name, spec, platform, cluster)
    return drop_empty({"schedule": spec.schedule, "timeZone": spec.time_zone, "jobTemplate": job})


def _ray_service(name: str, spec: ServiceSpec, platform: Platform, cluster: Json) -> Json:
    listening = {"http_options": {"host": "0.0.0.0", "port": spec.ports.serve}}
    config = merge(listening | grpc.config_additions(spec), spec.serve_config)
    return drop_empty(
        {
            "serveConfigV2": _serve_yaml(config, bool(spec.working_dir)),
            "serveService": exposure.load_balancer(spec, platform),
            "rayClusterConfig": cluster,
        }
    )


@accepts_placeholders
def _serve_yaml(config: Json, has_working_dir: bool) -> str:
    return to_yaml(code.with_working_dir(config) if has_working_dir else config, KUBERNETES)


# Each returns a manifest's `spec`, given that of its cluster.
_SPEC_BUILDERS: Mapping[Kind, Callable[[str, Any, Platform, Json], Json]] = for_each_kind(
    {CLUSTER: _ray_cluster, JOB: _ray_job, SERVICE: _ray_service, CRON_JOB: _ray_cron_job}
)
