"""Rules for what KubeRay refuses in a cluster's spec, after the API server has accepted it."""

import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.rules.shared import invalid_minimum
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.env_vars import TLS_VARIABLES
from pulumi_ray.upstream.names import LABEL_KEY, LABEL_VALUE

_POD_PREFIX = 50  # the characters of CLUSTER-GROUP that a pod's name keeps
_REDIS_VARIABLES = ("RAY_REDIS_ADDRESS", "REDIS_PASSWORD", "REDIS_USERNAME")
_COLLECTOR_VARIABLES = """POD_IP FQ_RAY_IP RAY_CLUSTER_NAME RAY_CLUSTER_NAMESPACE RAY_ROLE
    OWNER_KIND OWNER_NAME EVENTS_PORT"""
_AZURE = ("AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT_URL")
_AZURE_BY_MODE = {
    "connection_string": _AZURE[:1],
    "workload_identity": _AZURE[1:],
    "default": _AZURE[1:],
}
_NEEDED_BY_BACKEND = {
    "gcs": ("GCS_BUCKET",),
    "s3": ("S3_REGION",),
    "aliyunoss": ("OSS_BUCKET", "OSS_ENDPOINT", "OSS_REGION"),
}


def refused(field: Located, when: str, fix: str = "Remove it.") -> Iterator[Problem]:
    """Yields an error if the field is set, saying when KubeRay's validation refuses it."""
    if field and field.value != "":  # to Go, empty text is a field that was left out
        name = field.path[-1] if isinstance(field.path[-1], str) else "this entry"
        yield error(field.path, f"KubeRay refuses {name} {when}, and starts nothing.", fix)


def _clashing_mounts(container: Located, volume: str, path: str) -> Iterator[Located]:
    for mount in container.at("volumeMounts").items:
        if mount.at("name").text == volume or mount.at("mountPath").text == path:
            yield mount


@rule("name", Workload)
def group_names(workload: Workload) -> Iterator[Problem]:
    """Each worker group has a name of its own, which can be a label and a part of a pod's name."""
    seen = set()
    for name in (group.spec.at("groupName") for group in workload.workers):
        if not name.text or not re.fullmatch(LABEL_VALUE, name.text, re.ASCII):
            message = f"{name.text!r} cannot be a group's name, which becomes a label."
            yield error(name.path, message, "Use up to 63 letters, digits and dashes.")
        elif "_" in f"{workload.name}-{name.text}"[:_POD_PREFIX].removeprefix(workload.name):
            # A job's or a service's cluster has a longer name, which may push the underscore out.
            report = warning if workload.kind.makes_cluster else error
            message = f"{name.text} becomes part of pods' names, which cannot have an underscore."
            yield report(name.path, message, "Use a dash.")
        elif name.text in seen:
            message = f"Two groups are named {name.text}, so each would delete the other's pods."
            yield error(name.path, message, "Give each group a name of its own.")
        seen.add(name.text)


@rule("worker-limits", Workload)
def worker_limits(workload: Workload) -> Iterator[Problem]:
    """`minReplicas` is from 0 to `maxReplicas`, with `replicas` between the two."""
    for group in workload.workers:
        minimum, maximum = group.min_replicas, group.max_replicas
        replicas = group.spec.at("replicas")
        if not 0 <= minimum <= maximum:
            yield invalid_minimum(group.spec.at("minReplicas").path, minimum, maximum)
        elif replicas.integer and not minimum <= replicas.integer <= maximum:
            yield warning(
                replicas.path,
                f"replicas asks for {replicas.text}, but KubeRay keeps {group.name} from {minimum} "
                f"to {maximum}.",
                "Keep replicas within the group's limits.",
            )


@rule("group-settings", Workload)
def group_settings(workload: Workload) -> Iterator[Problem]:
    """Each group has a container, valid labels, and its resources in one place."""
    if not workload.cluster and workload.kind.runs_once:
        return
    for group in (workload.head, *workload.workers):
        if not group.container:
            message = f"There is no container in {group.name}, so Ray has nowhere to run."
            yield error(group.container.path, message, "Add one with Ray's image.")
        fix = "Use the group's own labels field."
        yield from refused(group.parameter("labels"), "as a start parameter", fix)
        for key, label in group.spec.at("labels").entries.items():
            if not re.fullmatch(f"{LABEL_KEY} {LABEL_VALUE}", f"{key} {label.text}", re.ASCII):
                fix = "Write it as a Kubernetes label."
                yield from refused(label, "since it is not a valid label", fix)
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
    v2_by_option = options.at("version").text == "v2"
    v2_by_variable = variable.at("value").text in ("1", "true")
    if workload.autoscales and options.at("version"):
        yield from refused(variable, "beside autoscalerOptions.version")
    elif v2_by_variable and not workload.autoscales:
        yield from refused(variable, "without enableInTreeAutoscaling")
    managed = options.at("env").by_name.get("KUBERAY_GEN_AUTOSCALER_START_CMD", NOTHING)
    yield from refused(managed, "since it sets this variable itself")
    for section in (options, *(group.spec for group in workload.workers)):
        if (timeout := section.at("idleTimeoutSeconds")).number(0) < 0:
            yield from refused(timeout, "below zero", "Use 0 or more.")
    for group in workload.groups:
        restart, priority = group.pod.at("restartPolicy"), group.spec.at("priority")
        priority = priority if priority.integer else NOTHING
        if workload.autoscales and v2_by_option and restart.text != "Never":
            yield from refused(restart, "with autoscaler v2 unless it is Never")
        if not (v2_by_option or v2_by_variable):
            fix = "Set autoscalerOptions.version: v2."
            for field in (group.spec.at("idleTimeoutSeconds"), priority):
                yield from refused(field, "unless autoscaler v2 is asked for", fix)
        elif not versions.GROUP_PRIORITY.holds(ray=workload.stated_version or "0"):
            yield from refused(priority, f"without a rayVersion of {versions.GROUP_PRIORITY}")


@rule("fault-tolerance", Workload)
def fault_tolerance(workload: Workload) -> Iterator[Problem]:
    """GCS fault tolerance is configured in `gcsFaultToleranceOptions` alone."""
    options, head = workload.cluster.at("gcsFaultToleranceOptions"), workload.head
    annotations = workload.root.at("metadata", "annotations")
    enabled, prefix = map(
        annotations.at, ("ray.io/ft-enabled", "ray.io/external-storage-namespace")
    )
    address, password, user = (head.env.get(name, NOTHING) for name in _REDIS_VARIABLES)
    fix = "State it in gcsFaultToleranceOptions instead."
    for field in (user, head.parameter("redis-username")):
        yield from refused(field, "outside gcsFaultToleranceOptions", fix)
    if options:
        for field in (enabled, prefix, address, password, head.parameter("redis-password")):
            yield from refused(field, "beside gcsFaultToleranceOptions", fix)
    elif not enabled.is_true:
        yield from refused(address, "without fault tolerance", fix)
    if options.at("backend").text == "rocksdb":
        for key in ("redisAddress", "redisUsername", "redisPassword", "externalStorageNamespace"):
            yield from refused(options.at(key), "with the rocksdb backend")
        if options.at("storage", "claimName").text:
            for key in ("size", "storageClassName", "accessModes"):
                yield from refused(options.at("storage", key), "beside claimName")
        for field in (
            *(head.env.get(name, NOTHING) for name in ("RAY_gcs_storage", "RAY_gcs_storage_path")),
            *_clashing_mounts(head.container, "gcs-storage", "/data/gcs"),
            head.pod.at("volumes").by_name.get("gcs-storage", NOTHING),
        ):
            yield from refused(field, "since it sets up the rocksdb backend's storage itself")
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
        for container in (sidecar, *(group.container for group in workload.groups)):
            variables = (container.at("env").by_name.get(name, NOTHING) for name in TLS_VARIABLES)
            for field in (*variables, *_clashing_mounts(container, "ray-tls", "/etc/ray/tls")):
                yield from refused(field, "beside tlsOptions")


@rule("network-policy", Workload)
def network_policy(workload: Workload) -> Iterator[Problem]:
    """A `networkPolicy` has rules only for a direction that it denies, and for groups that exist
    and are named as DNS labels."""
    if not (policy := workload.cluster.at("networkPolicy")):
        return
    mode, by_group = policy.at("mode").text, policy.at("workerGroups").items
    unused = {"DenyAllEgress": "ingressRules", "DenyAllIngress": "egressRules"}.get(mode)
    for section in (policy.at("head"), policy.at("worker"), *by_group):
        if unused and section.at(unused).items:
            yield from refused(section.at(unused), f"in the mode {mode}", "Use DenyAll.")
    names = [group.spec.at("groupName") for group in workload.workers]
    for name in names:
        if not re.fullmatch("[a-z0-9]([a-z0-9-]*[a-z0-9])?", name.text):
            fix = "Use lower-case letters, digits and dashes."
            yield from refused(name, "beside networkPolicy unless it is a DNS label", fix)
    for reference in (section.at("groupName") for section in by_group):
        if reference.text not in (name.text for name in names):
            yield from refused(reference, "since it names no worker group", "Name one of them.")


@rule("history-settings", Workload)
def history_settings(workload: Workload) -> Iterator[Problem]:
    """The history server's collector has an image, a storage backend and that backend's variables,
    and none of those that KubeRay sets."""
    if not (options := workload.cluster.at("historyServerOptions")):
        return
    collector = options.at("collectorOptions")
    env = collector.at("env").by_name
    for name in _COLLECTOR_VARIABLES.split():
        yield from refused(env.get(name, NOTHING), f"since it sets {name} itself")
    filled = {
        name for name, entry in env.items() if entry.at("value").text or entry.at("valueFrom")
    }
    backend, mode = (
        env.get(name, NOTHING).at("value").text.lower()
        for name in ("STORAGE_BACKEND", "AZURE_STORAGE_AUTH_MODE")
    )
    missing = []
    if not collector.at("image").text:
        missing.append("an image")
    if not backend:
        missing.append("a plain value for STORAGE_BACKEND")
    missing += [name for name in _NEEDED_BY_BACKEND.get(backend, ()) if name not in filled]
    alternatives = _AZURE_BY_MODE.get(mode.strip(), _AZURE)
    if backend == "azureblob" and filled.isdisjoint(alternatives):
        missing.append(listed(alternatives, "or"))
    if missing and not holds_pending(collector.at("env").value):
        message = f"KubeRay refuses a collector without {listed(missing)}, and starts nothing."
        yield error(collector.path, message, "Add that to collectorOptions.")


@rule("operator-feature", Workload)
def feature_gates(workload: Workload) -> Iterator[Problem]:
    """A field behind a feature gate that is off by default gets a warning."""
    cluster = workload.cluster
    gated = [
        (cluster.at("networkPolicy"), "RayClusterNetworkPolicy"),
        (cluster.at("tlsOptions"), "RayClusterMTLS"),
        (cluster.at("historyServerOptions"), "RayClusterHistoryServer"),
    ]
    if (backend := cluster.at("gcsFaultToleranceOptions", "backend")).text == "rocksdb":
        gated.append((backend, "GCSFaultToleranceEmbeddedStorage"))
    if not versions.DELETION_POLICY.holds(kuberay=workload.context.kuberay):
        gated.append((workload.root.at("spec", "deletionStrategy"), "RayJobDeletionPolicy"))
        for group in workload.workers:
            if (suspend := group.spec.at("suspend")).is_true:
                gated.append((suspend, "RayJobDeletionPolicy"))
    for field, gate in gated:
        if field:
            message = f"KubeRay refuses {field.path[-1]} unless its feature gate {gate} is on."
            yield warning(field.path, message, "Turn it on in the chart's featureGates.")
    if workload.kind.makes_cluster:
        yield from refused(cluster.at("upgradeStrategy", "type"), f"inside a {workload.kind}")
