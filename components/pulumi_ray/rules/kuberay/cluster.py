"""What KubeRay refuses in a cluster's spec, though only after the API server has accepted it."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.rules.kuberay.validation import refused
from pulumi_ray.rules.shared import impossible_limits
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.names import LABEL_KEY, LABEL_VALUE
from pulumi_ray.upstream.variables import TLS_VARIABLES

_POD_PREFIX = 50  # the characters of CLUSTER-GROUP that a pod's name keeps
_REDIS_VARIABLES = ("RAY_REDIS_ADDRESS", "REDIS_PASSWORD", "REDIS_USERNAME")
_REDIS_ANNOTATIONS = ("ray.io/ft-enabled", "ray.io/external-storage-namespace")


def _clashing_mounts(holder: Located, volume: str, path: str) -> Iterator[Located]:
    for mount in holder.at("volumeMounts").items:
        if mount.at("name").text == volume or mount.at("mountPath").text == path:
            yield mount


@rule("name", Workload)
def group_names(workload: Workload) -> Iterator[Problem]:
    """Each worker group has a name of its own, which can be a label and a part of a pod's name."""
    seen = set()
    for part in (group.spec.at("groupName") for group in workload.workers):
        if not part.text or not re.fullmatch(LABEL_VALUE, part.text, re.ASCII):
            message = f"{part.text!r} cannot be a group's name, which becomes a label."
            yield error(part.path, message, "Use up to 63 letters, digits and dashes.")
        elif "_" in f"{workload.name}-{part.text}"[:_POD_PREFIX].removeprefix(workload.name):
            # A job's or a service's cluster has a longer name, which may push the underscore out.
            report = warning if workload.kind.makes_cluster else error
            message = f"{part.text} becomes part of pods' names, which cannot have an underscore."
            yield report(part.path, message, "Use a dash.")
        elif part.text in seen:
            message = f"two groups are named {part.text}, so each would delete the other's pods."
            yield error(part.path, message, "Give each group a name of its own.")
        seen.add(part.text)


@rule("worker-limits", Workload)
def worker_limits(workload: Workload) -> Iterator[Problem]:
    """`minReplicas` is from 0 to `maxReplicas`, with `replicas` between the two."""
    for group in workload.workers:
        replicas, limits = (
            group.spec.at("replicas"),
            f"{group.min_replicas} to {group.max_replicas}",
        )
        if not 0 <= group.min_replicas <= group.max_replicas:
            yield impossible_limits(
                group.spec.at("minReplicas").path, group.min_replicas, group.max_replicas
            )
        elif replicas.integer and not group.min_replicas <= replicas.integer <= group.max_replicas:
            message = f"{group.name} asks for {replicas.text} replicas, but gets {limits}."
            yield warning(replicas.path, message, "Keep replicas within the group's limits.")


@rule("group-settings", Workload)
def group_settings(workload: Workload) -> Iterator[Problem]:
    """Each group has a container, valid labels, and its resources in one place."""
    if not workload.cluster and workload.kind.runs_once:
        return
    for group in (workload.head, *workload.workers):
        if not group.container:
            yield error(group.container.path, f"{group.name} has no container.", "Add Ray's.")
        yield from refused(group.parameter("labels"), "here", "Use the group's own labels field.")
        for key, value in group.spec.at("labels").entries.items():
            if not re.fullmatch(f"{LABEL_KEY} {LABEL_VALUE}", f"{key} {value.text}", re.ASCII):
                yield from refused(value, "as no valid label", "Write it as a Kubernetes label.")
        if group.spec.at("resources").value:
            for flag in ("num-cpus", "num-gpus", "memory", "resources"):
                yield from refused(group.parameter(flag), "beside the group's resources")
        if workload.autoscales and (suspend := group.spec.at("suspend")).is_true:
            yield from refused(suspend, "with autoscaling")


@rule("autoscaler-settings", Workload)
def autoscaler_settings(workload: Workload) -> Iterator[Problem]:
    """The autoscaler's version is stated once, and has the options that are used."""
    options = workload.cluster.at("autoscalerOptions")
    variable = workload.head.env.get("RAY_enable_autoscaler_v2", NOTHING)
    by_option = options.at("version").text == "v2"
    by_variable = variable.at("value").text in ("1", "true")
    if workload.autoscales and options.at("version"):
        yield from refused(variable, "beside autoscalerOptions.version")
    elif by_variable and not workload.autoscales:
        yield from refused(variable, "without enableInTreeAutoscaling")
    managed = options.at("env").by_name.get("KUBERAY_GEN_AUTOSCALER_START_CMD", NOTHING)
    yield from refused(managed, "since it sets this variable itself")
    for holder in (options, *(group.spec for group in workload.workers)):
        if (timeout := holder.at("idleTimeoutSeconds")).number(0) < 0:
            yield from refused(timeout, "below zero", "Use 0 or more.")
    for group in workload.groups:
        restart, priority = group.pod.at("restartPolicy"), group.spec.at("priority")
        priority = priority if priority.integer else NOTHING
        if workload.autoscales and by_option and restart.text != "Never":
            yield from refused(restart, "with autoscaler v2 unless it is Never")
        if not (by_option or by_variable):
            fix = "Set autoscalerOptions.version: v2."
            for part in (group.spec.at("idleTimeoutSeconds"), priority):
                yield from refused(part, "unless autoscaler v2 is asked for", fix)
        elif not versions.GROUP_PRIORITY.holds(ray=workload.stated_version or "0"):
            yield from refused(priority, f"without a rayVersion of {versions.GROUP_PRIORITY}")


@rule("fault-tolerance", Workload)
def fault_tolerance(workload: Workload) -> Iterator[Problem]:
    """GCS fault tolerance is configured in `gcsFaultToleranceOptions` alone."""
    options, head = workload.cluster.at("gcsFaultToleranceOptions"), workload.head
    enabled, prefix = (workload.root.at("metadata", "annotations", k) for k in _REDIS_ANNOTATIONS)
    address, password, user = (head.env.get(each, NOTHING) for each in _REDIS_VARIABLES)
    fix = "State it in gcsFaultToleranceOptions instead."
    for part in (user, head.parameter("redis-username")):
        yield from refused(part, "outside gcsFaultToleranceOptions", fix)
    if options:
        for part in (enabled, prefix, address, password, head.parameter("redis-password")):
            yield from refused(part, "beside gcsFaultToleranceOptions", fix)
    elif not enabled.is_true:
        yield from refused(address, "without fault tolerance", fix)
    if options.at("backend").text == "rocksdb":
        for key in ("redisAddress", "redisUsername", "redisPassword", "externalStorageNamespace"):
            yield from refused(options.at(key), "with the rocksdb backend")
        if options.at("storage", "claimName").text:
            for key in ("size", "storageClassName", "accessModes"):
                yield from refused(options.at("storage", key), "beside claimName")
        for part in (
            *(head.env.get(each, NOTHING) for each in ("RAY_gcs_storage", "RAY_gcs_storage_path")),
            *_clashing_mounts(head.container, "gcs-storage", "/data/gcs"),
            head.pod.at("volumes").by_name.get("gcs-storage", NOTHING),
        ):
            yield from refused(part, "since it sets up the rocksdb backend's storage itself")
    else:
        yield from refused(options.at("storage"), "with the Redis backend")


@rule("auth-settings", Workload)
def auth_settings(workload: Workload) -> Iterator[Problem]:
    """Token authentication has the `rayVersion` that it needs, and TLS is left to the operator."""
    options, stated = workload.cluster.at("authOptions"), workload.stated_version or "0"
    mode, by_kubernetes = options.at("mode"), options.at("enableK8sTokenAuth")
    needed = versions.Since(ray=versions.TOKEN_AUTH.ray)
    if workload.asks_for_token and not needed.holds(ray=stated):
        yield from refused(mode, f"without a rayVersion of {needed}", "Set rayVersion.")
    if by_kubernetes.is_true:
        yield from refused(options.at("secretName"), "beside enableK8sTokenAuth")
        if workload.kind.makes_cluster:
            yield from refused(by_kubernetes, f"in a {workload.kind}")
        elif mode.text != "token" or not versions.KUBERNETES_TOKEN_AUTH.holds(ray=stated):
            when = f"without mode: token and a rayVersion of {versions.KUBERNETES_TOKEN_AUTH}"
            yield from refused(by_kubernetes, when)
    if workload.cluster.at("tlsOptions", "enabled").is_true:
        sidecar = workload.cluster.at("autoscalerOptions")
        for holder in (sidecar, *(group.container for group in workload.groups)):
            variables = (holder.at("env").by_name.get(each, NOTHING) for each in TLS_VARIABLES)
            for part in (*variables, *_clashing_mounts(holder, "ray-tls", "/etc/ray/tls")):
                yield from refused(part, "beside tlsOptions")


@rule("network-policy", Workload)
def network_policy(workload: Workload) -> Iterator[Problem]:
    """A `networkPolicy` has rules only for a direction that it denies, and for groups that exist
    and are named as DNS labels."""
    if not (policy := workload.cluster.at("networkPolicy")):
        return
    mode, by_group = policy.at("mode").text, policy.at("workerGroups").items
    unused = {"DenyAllEgress": "ingressRules", "DenyAllIngress": "egressRules"}.get(mode)
    for holder in (policy.at("head"), policy.at("worker"), *by_group):
        if unused and holder.at(unused).items:
            yield from refused(holder.at(unused), f"in the mode {mode}", "Use DenyAll.")
    names = [group.spec.at("groupName") for group in workload.workers]
    for part in names:
        if not re.fullmatch("[a-z0-9]([a-z0-9-]*[a-z0-9])?", part.text):
            fix = "Use lower-case letters, digits and dashes."
            yield from refused(part, "as a group's name beside networkPolicy", fix)
    for part in (each.at("groupName") for each in by_group):
        if part.text not in (each.text for each in names):
            yield from refused(part, "as the name of no worker group", "Name one of the groups.")


@rule("operator-feature", Workload)
def operator_feature(workload: Workload) -> Iterator[Problem]:
    """A field behind a feature gate that is off by default gets a warning."""
    cluster, kuberay = workload.cluster, workload.context.kuberay
    backend = cluster.at("gcsFaultToleranceOptions", "backend")
    gated = [
        (cluster.at("networkPolicy"), "RayClusterNetworkPolicy"),
        (cluster.at("tlsOptions"), "RayClusterMTLS"),
        (cluster.at("historyServerOptions"), "RayClusterHistoryServer"),
        (backend if backend.text == "rocksdb" else NOTHING, "GCSFaultToleranceEmbeddedStorage"),
    ]
    if not versions.DELETION_POLICY.holds(kuberay=kuberay):
        suspended = (group.spec.at("suspend") for group in workload.workers)
        parts = [workload.root.at("spec", "deletionStrategy"), *(p for p in suspended if p.is_true)]
        gated += [(part, "RayJobDeletionPolicy") for part in parts]
    for part, gate in gated:
        if part:
            message = f"KubeRay refuses this unless its feature gate {gate} is on."
            yield warning(part.path, message, "Turn it on in the chart's featureGates.")
    if workload.kind.makes_cluster:
        yield from refused(cluster.at("upgradeStrategy", "type"), f"inside a {workload.kind}")
