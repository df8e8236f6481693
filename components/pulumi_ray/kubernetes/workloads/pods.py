"""The head and worker groups of a KubeRay cluster spec."""

import json
import re
import shlex
from collections.abc import Mapping

from pulumi_ray.core.data import Json, dig, drop_empty, merge, override
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.core.quantity import amount
from pulumi_ray.kubernetes.features import code, identity, monitor
from pulumi_ray.kubernetes.labels import selector
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import grpc, placement
from pulumi_ray.kubernetes.workloads.pod_settings import Pods, PodSettings, Requests, SecretKey
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.ports import ray_start
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.shared import Probes
from pulumi_ray.upstream import gpus, versions
from pulumi_ray.upstream.health_endpoints import GCS, NODE, RAYLET, SERVE, Endpoint
from pulumi_ray.upstream.listeners import LISTENERS, SERVE_PORTS, Role
from pulumi_ray.upstream.names import GPU

RAY_CONTAINER = "ray"
OBJECT_STORE_PERCENT = 30
# The settings that are both a limit and a key of `requests`, with their names in Kubernetes.
SIZES = {"cpu": "cpu", "memory": "memory", "ephemeral_storage": "ephemeral-storage"}
OPEN_METRICS = {"RAY_AUTH_SKIP_METRICS": "1"}

# With the pod's own context, this meets the `restricted` Pod Security level. KubeRay copies it to
# the init container that it adds.
RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
RESTRICTED_POD = {
    "runAsNonRoot": True,
    "runAsUser": 1000,  # Ray's images name their user, and the kubelet can only verify a number
    "seccompProfile": {"type": "RuntimeDefault"},
}
DO_NOT_EVICT = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}


@accepts_placeholders
def escape_expansions(text: str) -> str:
    """Escapes a value or an argument, in which Kubernetes expands $(NAME) and turns $$ into $."""
    return re.sub(r"\$(?=[$(])", "$$", str(text))


@accepts_placeholders
def _shell_word(text: str) -> str:
    """KubeRay pastes each start parameter into a shell command as it is."""
    return escape_expansions(shlex.quote(str(text)))


def env_list(variables: Mapping[str, str]) -> list[Json]:
    """Sorted, like every list that comes from a mapping, so that reordering restarts nothing."""
    return [
        {"name": name, "value": escape_expansions(variables[name])} for name in sorted(variables)
    ]


def from_secret(source: SecretKey) -> Json:
    return {"valueFrom": {"secretKeyRef": {"name": source.secret, "key": source.key}}}


def image(spec: WorkloadSpec, pods: Pods) -> str:
    python = "".join(spec.python_version.split(".")[:2])
    return pods.image or f"rayproject/ray:{spec.ray_version}-py{python}{'-gpu' if pods.gpu else ''}"


def privileges(settings: PodSettings) -> Json:
    """Returns the part of a container that limits what it may do."""
    return {"securityContext": RESTRICTED} if settings.restricted else {}


def common_pod_fields(name: str, spec: WorkloadSpec, settings: PodSettings) -> Json:
    """Returns the part of a pod spec that says where and as whom it runs."""
    return drop_empty(
        {
            "securityContext": RESTRICTED_POD if settings.restricted else None,
            "serviceAccountName": identity.account(name, spec, settings),
            "priorityClassName": settings.priority_class,
            "imagePullSecrets": [{"name": secret} for secret in settings.pull_secrets],
            "nodeSelector": settings.node_selector,
            "tolerations": settings.tolerations,
        }
    )


def group_spec(name: str, spec: WorkloadSpec, pods: Pods, role: Role, platform: Platform) -> Json:
    """Returns what `headGroupSpec` and an entry of `workerGroupSpecs` have in common."""
    generated = _template(name, spec, pods, role, platform)
    template = override(generated, pods.pod_template)
    if spec.code:
        final_image = dig(template, "spec", "containers", 0, "image")
        additions = code.pod_additions(name, spec, RAY_CONTAINER, final_image, privileges(pods))
        template = override(merge(generated, additions), pods.pod_template)
    template = placement.with_node_constraints(template, pods, platform.has_node_autoscaler)
    flags = ray_start.flags(spec.ports_of(pods), role)
    flags |= object_store(template)  # after the override, which may have changed the limit
    resources, labels = pods.resources, pods.labels
    if model := pods.accelerator_type:
        resources = {gpus.RESOURCE_PREFIX + model: 1} | resources
        labels = {gpus.RAY_LABEL: model} | labels
    if resources:
        flags["resources"] = json.dumps(resources, sort_keys=True)
    flags |= pods.start_params
    parameters = {flag: _shell_word(value) for flag, value in flags.items()}
    return drop_empty({"rayStartParams": parameters, "labels": labels, "template": template})


def object_store(template: object) -> dict[str, str]:
    """Returns the flag that sizes the object store. KubeRay sizes /dev/shm by the memory limit."""
    limit = amount(dig(template, "spec", "containers", 0, "resources", "limits", "memory"))
    return {"object-store-memory": str(limit * OBJECT_STORE_PERCENT // 100)} if limit else {}


def _template(name: str, spec: WorkloadSpec, pods: Pods, role: Role, platform: Platform) -> Json:
    is_pinned = role == "head" or spec.kind.runs_once
    host_network = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
    pod = {
        **common_pod_fields(name, spec, pods),
        **(host_network if pods.host_network else {}),
        "containers": [_container(spec, pods, role, platform.operator.version)],
        "volumes": [{"name": key, **volume.source} for key, volume in sorted(pods.volumes.items())],
    }
    annotations = (DO_NOT_EVICT if is_pinned else {}) | platform.scheduler.pod_annotations()
    metadata = {
        "labels": pods.pod_labels | selector(name, spec),
        "annotations": annotations | pods.pod_annotations,
    }
    return drop_empty({"metadata": drop_empty(metadata), "spec": drop_empty(pod)})


def _container(spec: WorkloadSpec, pods: Pods, role: Role, kuberay: str) -> Json:
    ports, serves = spec.ports_of(pods), spec.kind.serves
    limits = _resource_list(pods) | ({GPU: str(pods.gpu)} if pods.gpu else {})
    secrets = sorted(pods.secret_env.items())
    mounts = [
        {
            "name": name,
            "mountPath": volume.mount_path,
            "subPath": volume.sub_path,
            "readOnly": volume.read_only or None,
        }
        for name, volume in sorted(pods.volumes.items())
    ]
    return drop_empty(
        {
            "name": RAY_CONTAINER,
            "image": image(spec, pods),
            # Declaring any head port drops KubeRay's default Service ports, so declare them all.
            "ports": [
                {"name": LISTENERS[name].container_port, "containerPort": port}
                for name, port in ports.numbers(role).items()
                if LISTENERS[name].container_port
                and (name not in SERVE_PORTS or role == "head" or serves)
                and not (name == "serve_grpc" and grpc.stays_inside(spec))
            ],
            "env": [
                *env_list(ray_variables(spec, ports, role, kuberay) | pods.env),
                *({"name": name, **from_secret(key)} for name, key in secrets),
            ],
            "resources": {"requests": limits | _resource_list(pods.requests), "limits": limits},
            **_probes(pods.probes, ports, role, spec.ray_version, serves),
            **privileges(pods),
            "volumeMounts": [drop_empty(mount) for mount in mounts],
        }
    )


def _resource_list(size: Pods | Requests) -> Json:
    return drop_empty({name: getattr(size, key) for key, name in SIZES.items()})


def _probes(probes: Probes, ports: Ports, role: Role, ray_version: str, serves: bool) -> Json:
    """Returns the Ray container's probes. All use HTTP, since exec probes time out under load."""
    if versions.UNIFIED_HEALTH_ENDPOINT.holds(ray=ray_version):
        live = ready = NODE
    else:
        # A probe has one address, so two probes share the work. A raylet exits without GCS.
        live, ready = RAYLET, (GCS if role == "head" else RAYLET)

    def probe(endpoint: Endpoint, failures: int) -> Json:
        return {
            "httpGet": endpoint.on(ports),
            "periodSeconds": probes.period_seconds,
            "timeoutSeconds": probes.timeout_seconds,
            "failureThreshold": failures,
        }

    # A draining proxy must leave the Service at once. KubeRay watches the head's proxy itself.
    proxied = serves and role == "workers"
    return {
        "startupProbe": probe(live, -(-probes.startup_seconds // probes.period_seconds)),
        "readinessProbe": probe(SERVE, 1) if proxied else probe(ready, probes.failure_threshold),
        "livenessProbe": probe(live, probes.failure_threshold),
    }


def ray_variables(spec: WorkloadSpec, ports: Ports, role: Role, kuberay: str) -> dict[str, str]:
    open_metrics = OPEN_METRICS if monitor.metrics_lack_token(spec, kuberay) else {}
    return (
        without_token_mode(ray_start.variables(ports, role, spec.uses_token(kuberay)))
        | open_metrics
    )


def without_token_mode(variables: Mapping[str, str]) -> dict[str, str]:
    """Leaves token mode to KubeRay, which sets it together with the token."""
    return {
        name: value
        for name, value in variables.items()
        if (name, value) not in ray_start.auth_variables(token=True).items()
    }
