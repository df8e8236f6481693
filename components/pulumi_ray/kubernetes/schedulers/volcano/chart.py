"""Volcano's Helm values, the patches to its chart's objects, and the objects beside them."""

import re
from typing import Any

from pulumi_ray.core.data import Json, dig, drop_empty, merge, override
from pulumi_ray.core.placeholders import concat
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.kubernetes.labels import WORKLOAD
from pulumi_ray.kubernetes.schedulers.volcano import gates
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec
from pulumi_ray.kubernetes.workloads.pods import RESTRICTED, RESTRICTED_POD
from pulumi_ray.upstream import versions

CERTIFICATE_JOB = "volcano-admission-init"
# The webhook listens once it is registered, and the scheduler once there is a default queue.
_VOLCANO_PORTS = {
    "volcano-admission": ("port", 8443),
    "volcano-scheduler": ("healthz-address", 11251),
}


def volcano_values(volcano: VolcanoSpec) -> Json:
    custom = {"scheduler_config_override": to_yaml(_scheduler_config(volcano))}
    generated = {"custom": custom | (gates.HELM_VALUES if volcano.gates_pods else {})}
    values: Json = merge(generated, volcano.values)
    return values


def certificate_job(volcano: VolcanoSpec) -> Json:
    """Returns the spec of a Job that does what the chart's pre-install hook does."""

    def basic(key: str, default: object = None) -> Any:
        return dig(volcano.values, "basic", key) or default

    def custom(key: str, own: str = "admission") -> Any:
        values = (dig(volcano.values, "custom", f"{scope}_{key}") for scope in (own, "default"))
        return next(filter(None, values), None)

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
        "serviceAccountName": CERTIFICATE_JOB,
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
    """Returns a quota that limits nothing. GKE allows Volcano's critical pods only under one."""
    classes = ["system-cluster-critical", "system-node-critical"]
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": classes}
    return {"hard": {"pods": "1M"}, "scopeSelector": {"matchExpressions": [scope]}}


def patch_chart_object(obj: Json, volcano: VolcanoSpec) -> Json:
    """Returns one of the chart's objects, with what no Helm value can set."""
    match obj["kind"], obj["metadata"]["name"]:
        case "Deployment", "volcano-admission":
            if volcano.gates_pods:
                obj = _with_flag(obj, "--enable-root-queue-protection=false")
            if versions.QUEUE_GUARD.holds(volcano=volcano.version):
                # The webhook then refuses to delete a queue that has pods.
                obj = _with_flag(obj, "--enable-queue-allocated-pods-check=true")
        case "MutatingWebhookConfiguration", "volcano-admission-service-pods-mutate":
            if volcano.gates_pods:
                # Otherwise no pod at all could be created while the webhook moves to another node.
                ours = {"matchExpressions": [{"key": WORKLOAD, "operator": "Exists"}]}
                webhooks = [webhook | {"objectSelector": ours} for webhook in obj["webhooks"]]
                obj = obj | {"webhooks": webhooks}
    return with_readiness(obj)


def _with_flag(deployment: Json, flag: str) -> Json:
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    pod = {"containers": [{"name": container["name"], "args": [flag, *container.get("args", [])]}]}
    return dict(merge(deployment, {"spec": {"template": {"spec": pod}}}))


def with_readiness(deployment: Json) -> Json:
    """Adds a probe to one of Volcano's Deployments, which passes once a queue can be created.

    The chart has no probes, so Pulumi would go on while the webhook still refuses every queue.
    """
    port = _VOLCANO_PORTS.get(dig(deployment, "metadata", "name"))
    container = dig(deployment, "spec", "template", "spec", "containers", 0)
    if not port or not container or "readinessProbe" in container:
        return deployment
    flag, default = port
    match = re.search(rf"--{flag}=\S*?(\d+)(?!\S)", " ".join(container.get("args", [])))
    probe = {"tcpSocket": {"port": int(match[1]) if match else default}, "periodSeconds": 2}
    pod = {"containers": [{"name": container["name"], "readinessProbe": probe}]}
    probed: Json = merge(deployment, {"spec": {"template": {"spec": pod}}})
    return probed


def _scheduler_config(volcano: VolcanoSpec) -> Json:
    """Returns Volcano's default configuration, with the policy, reclaim and a node autoscaler."""
    actions = ["enqueue", "allocate", "backfill"]
    if volcano.reclaim:
        actions.append("reclaim")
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
    # On a full cluster `overcommit` enqueues no gang, which then neither reclaims nor gets nodes.
    overcommit = [] if volcano.reclaim or volcano.node_autoscaler else ["overcommit"]
    tiers = [
        ["priority", "gang", "conformance"],
        [*overcommit, "drf", "predicates", volcano.policy, "nodeorder", "binpack"],
    ]
    return {
        "actions": ", ".join(actions),
        "tiers": [
            {"plugins": [{"name": name, **options.get(name, {})} for name in tier]}
            for tier in tiers
        ],
    }
