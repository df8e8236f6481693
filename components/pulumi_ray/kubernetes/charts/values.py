"""Helm values for the KubeRay operator and Volcano, and Volcano's queues."""

import re
from typing import Any

from pulumi_ray.core.data import Json, dig, drop_empty, merge, override
from pulumi_ray.core.placeholders import concat
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.kubernetes.labels import from_tags
from pulumi_ray.kubernetes.platform import Amounts, OperatorSpec, QueueSpec, VolcanoSpec
from pulumi_ray.kubernetes.schedulers.volcano import gates
from pulumi_ray.kubernetes.workloads.pods import RESTRICTED, RESTRICTED_POD
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.kinds import CRON_JOB
from pulumi_ray.upstream.names import GPU
from pulumi_ray.upstream.volcano import API_VERSION

CERTIFICATE_MAKER = "volcano-admission-init"
# The webhook listens once it is registered, and the scheduler once it has made the default queue.
_VOLCANO_PORTS = {
    "volcano-admission": ("port", 8443),
    "volcano-scheduler": ("healthz-address", 11251),
}


def operator_values(operator: OperatorSpec, volcano: VolcanoSpec) -> Json:
    derived: Json = {"batchScheduler": {"name": "volcano"}} if volcano.enabled else {}
    if operator.scheduled_jobs:
        # It replaces the chart's list, which only repeats the operator's own defaults.
        derived["featureGates"] = [{"name": CRON_JOB.name, "enabled": True}]
    values: Json = merge(derived, operator.values)  # Helm gives a null its own meaning
    return values


def volcano_values(volcano: VolcanoSpec) -> Json:
    custom = {"scheduler_config_override": to_yaml(_scheduler(volcano))}
    derived = {"custom": custom | (gates.VALUES if volcano.gates_pods else {})}
    values: Json = merge(derived, volcano.values)
    return values


def certificate_job(volcano: VolcanoSpec) -> Json:
    """The spec of a Job that does what the chart's pre-install hook does, by the same values."""

    def basic(key: str, default: object = None) -> Any:
        return dig(volcano.values, "basic", key) or default

    def custom(key: str, own: str = "admission") -> Any:
        given = (dig(volcano.values, "custom", f"{each}_{key}") for each in (own, "default"))
        return next(filter(None, given), None)

    registry, pull_policy = basic("image_registry"), basic("image_pull_policy")
    image = concat(
        concat(registry, "/") if registry else "",
        basic("admission_image_name", "volcanosh/vc-webhook-manager"),
        ":",
        basic("admission_image_tag_version", basic("image_tag_version", f"v{volcano.version}")),
    )
    container = {
        "name": "main",
        "image": image,
        "imagePullPolicy": None if pull_policy == "IfNotPresent" else pull_policy,  # the default
        "command": [
            *("./gen-admission-secret.sh", "--service", "volcano-admission-service"),
            *("--namespace", volcano.namespace),
            *("--secret", basic("admission_secret_name", "volcano-admission-secret")),
        ],
        "resources": dig(volcano.values, "custom", "admission_resources"),
        "securityContext": override(RESTRICTED, custom("csc", "admission_init") or {}),
    }
    pull_secret = basic("image_pull_secret")
    pod = {
        "serviceAccountName": CERTIFICATE_MAKER,
        "restartPolicy": "Never",
        "securityContext": override(RESTRICTED_POD, custom("sc") or {}),
        "imagePullSecrets": pull_secret and [{"name": pull_secret}],
        "nodeSelector": custom("ns"),
        "tolerations": custom("tolerations"),
        "affinity": custom("affinity"),
        "containers": [drop_empty(container)],
    }
    return {"backoffLimit": 3, "template": {"spec": drop_empty(pod)}}


def has_webhook(volcano: VolcanoSpec) -> bool:
    return dig(volcano.values, "custom", "admission_enable") is not False


def critical_pods_quota() -> Json:
    """A quota's spec that limits nothing. GKE admits Volcano's critical pods only under one."""
    classes = ["system-cluster-critical", "system-node-critical"]
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": classes}
    return {"hard": {"pods": "1M"}, "scopeSelector": {"matchExpressions": [scope]}}


def with_queue_guard(obj: Json, volcano: VolcanoSpec) -> Json:
    """One of Volcano's objects. Its webhook then refuses to delete a queue that has pods."""
    is_webhook = (obj["kind"], obj["metadata"]["name"]) == ("Deployment", "volcano-admission")
    if not (is_webhook and versions.QUEUE_GUARD.holds(volcano=volcano.version)):
        return obj
    return gates.with_flag(obj, "--enable-queue-allocated-pods-check=true")


def with_readiness(deployment: Json) -> Json:
    """One of Volcano's Deployments, ready only once a queue can be created.

    The chart has no probes, so Pulumi would go on while the webhook still refuses every queue.
    """
    port = _VOLCANO_PORTS.get(dig(deployment, "metadata", "name"))
    container = dig(deployment, "spec", "template", "spec", "containers", 0)
    if not port or not container or "readinessProbe" in container:
        return deployment
    flag, default = port
    given = re.search(rf"--{flag}=\S*?(\d+)(?!\S)", " ".join(container.get("args", [])))
    probe = {"tcpSocket": {"port": int(given[1]) if given else default}, "periodSeconds": 2}
    pod = {"containers": [{"name": container["name"], "readinessProbe": probe}]}
    probed: Json = merge(deployment, {"spec": {"template": {"spec": pod}}})
    return probed


def _scheduler(volcano: VolcanoSpec) -> Json:
    """Volcano's default configuration, but for the policy, reclaim and a node autoscaler."""
    actions = ["enqueue", "allocate", "backfill", *(["reclaim"] if volcano.reclaim else [])]
    options = {
        "gang": {"enablePreemptable": False},
        "drf": {"enablePreemptable": False},
        "capacity": {"enableHierarchy": True},
    }
    if volcano.node_autoscaler:
        # When only a part of a gang fits, `allocate` marks that part Schedulable. The autoscaler
        # then sees only the rest, finds room for it on the same nodes, and buys none. `preempt`
        # marks the whole gang Unschedulable again, and here it may evict nothing.
        actions.append("preempt")
        options |= dict.fromkeys(("priority", "conformance"), options["gang"])
    # On a full cluster `overcommit` admits no gang, which then neither reclaims nor gets nodes.
    admission = [] if volcano.reclaim or volcano.node_autoscaler else ["overcommit"]
    tiers = [
        ["priority", "gang", "conformance"],
        [*admission, "drf", "predicates", volcano.policy, "nodeorder", "binpack"],
    ]
    return {
        "actions": ", ".join(actions),
        "tiers": [
            {"plugins": [{"name": name, **options.get(name, {})} for name in tier]}
            for tier in tiers
        ],
    }


def resources(amounts: Amounts | None) -> dict[str, str]:
    if amounts is None:
        return {}
    named = drop_empty({"cpu": amounts.cpu, "memory": amounts.memory, GPU: amounts.gpu})
    return {name: str(value) for name, value in (named | amounts.other).items()}


def queue(name: str, spec: QueueSpec) -> Json:
    guarantee = resources(spec.guarantee)
    fields = {
        "parent": spec.parent,
        "weight": spec.weight,
        "priority": spec.priority,
        "reclaimable": spec.reclaimable,
        "capability": resources(spec.capability),
        # The webhook wants as much deserved as is guaranteed, even under a policy that ignores it.
        "deserved": guarantee | resources(spec.deserved),
        "guarantee": drop_empty({"resource": guarantee}),
    }
    derived = {
        "apiVersion": API_VERSION,
        "kind": "Queue",
        "metadata": drop_empty({"name": name, "labels": from_tags(spec.tags)}),
        "spec": drop_empty(fields),
    }
    return override(derived, spec.manifest)
