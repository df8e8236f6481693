"""Rules for KubeRay's autoscaler sidecar."""

import re
from collections.abc import Iterator

from pulumi_ray.check.registry import error, rule
from pulumi_ray.core.problems import Problem
from pulumi_ray.documents.manifest import Workload
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.listeners import DEFAULT_PORTS

_BUILT_IN = DEFAULT_PORTS["gcs"]


@rule("autoscaler-gcs-port", Workload)
def autoscaler_gcs_port(workload: Workload) -> Iterator[Problem]:
    """The autoscaler looks for GCS on 6379 unless it is given `--gcs-address`, which only recent
    versions allow. On the wrong port it waits for ever, and nothing scales."""
    if not workload.autoscales:
        return
    parameter, options = workload.head.parameter("port"), workload.cluster.at("autoscalerOptions")
    port = parameter.number(_BUILT_IN)
    words = " ".join(word.text for key in ("command", "args") for word in options.at(key).items)
    told = re.search(r"--gcs-address[= ]\S*:(\d{1,5})\b", words)
    since, ray, kuberay = (
        versions.AUTOSCALER_GCS_ADDRESS,
        workload.ray_version,
        workload.surroundings.kuberay,
    )
    if (told or port != _BUILT_IN) and not since.holds(ray=ray, kuberay=kuberay):
        given = f"Ray {ray} with KubeRay {kuberay}" if ray else f"KubeRay {kuberay}"
        yield error(
            parameter.path,
            f"GCS is on {port}, but on {given} the autoscaler cannot be told so. It would wait on "
            f"{_BUILT_IN} for ever.",
            f"Use {since}, keep GCS on {_BUILT_IN}, or turn autoscaling off.",
        )
    elif (looks_at := int(told[1]) if told else _BUILT_IN) != port:
        yield error(
            options.at("args").path if told else parameter.path,
            f"GCS is on {port}, but the autoscaler would wait for ever on {looks_at}.",
            "Set autoscalerOptions.args to ['ray kuberay-autoscaler --cluster-name "
            "$(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE) --gcs-address "
            f"127.0.0.1:{port}'].",
        )


@rule("autoscaler-needs-cpu", Workload)
def autoscaler_needs_cpu(workload: Workload) -> Iterator[Problem]:
    """The autoscaler crashes on a group whose CPUs it cannot read from the spec."""
    for group in workload.groups if workload.autoscales else ():
        stated = group.parameter("num-cpus") or group.spec.at("resources", "CPU")
        if not (stated or group.amount("cpu")):
            yield error(
                group.container.at("resources").path,
                f"{group.name} has no CPU limit, CPU request or num-cpus, so the autoscaler would "
                "crash when it reads the spec.",
                "Give the Ray container a CPU limit.",
            )
