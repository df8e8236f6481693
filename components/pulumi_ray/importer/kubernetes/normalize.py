"""Prepares a manifest for conversion: one spelling for each value, and the unambiguous fixes."""

import re
from typing import Any

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.formats.manifest import PROBES, Group, Workload, misplaced_ray_container
from pulumi_ray.importer.notes import Notes, valid_name
from pulumi_ray.importer.unreadable import SCHEMA_RULES
from pulumi_ray.kubernetes.workloads.pods import RAY_CONTAINER
from pulumi_ray.upstream import kinds
from pulumi_ray.upstream.listeners import LISTENERS
from pulumi_ray.upstream.names import NAME

_INTEGER_FIELDS = re.compile(
    r"replicas|(min|max)Replicas|numOfHosts|(container|host)Port|backoffLimit|weight|priority"
    r"|ttlSecondsAfterFinished|\w+(Seconds|Threshold)"
)
_BOOLEAN_FIELDS = re.compile(
    "enableInTreeAutoscaling|shutdownAfterJobFinishes|hostNetwork|suspend|readOnly|reclaimable"
)
_STRING_MAP_FIELDS = re.compile(
    "labels|annotations|nodeSelector|rayStartParams|requests|limits|capability|deserved|resource"
)
# An empty value of these says nothing, unlike `emptyDir: {}`.
_OPTIONAL_COLLECTIONS = (
    "annotations",
    "labels",
    "env",
    "ports",
    "volumeMounts",
    "workerGroupSpecs",
)
# What the API server, kubectl, Pulumi and KubeRay add to an object.
_SERVER_FIELDS = re.compile(
    "uid|resourceVersion|generation|creationTimestamp|managedFields|selfLink|finalizers"
    r"|ownerReferences|kubectl\.kubernetes\.io/last-applied-configuration|pulumi\.com/.*"
    r"|deletion(Timestamp|GracePeriodSeconds)|ray\.io/originated-from-.*"
)


def normalized(value: Any, key: str = "") -> Any:
    """Returns a copy in which `"2"` and `2`, and a null and a missing key, are spelt alike."""
    located = Located(value)
    if isinstance(value, list):
        return [normalized(item) for item in value]
    if isinstance(value, dict) and _STRING_MAP_FIELDS.fullmatch(key):
        return located.texts
    if isinstance(value, dict):
        fields = {name: normalized(item, name) for name, item in value.items() if item is not None}
        return {
            name: item
            for name, item in fields.items()
            if not (name in _OPTIONAL_COLLECTIONS and item in ([], {}))
        }
    if _INTEGER_FIELDS.fullmatch(key) and located.integer is not None:
        return located.integer
    if _BOOLEAN_FIELDS.fullmatch(key) and located.text.lower() in ("true", "false"):
        return located.is_true
    return located.text if key in ("value", "rayVersion") else value


def without_server_fields(document: Json, notes: Notes) -> Json:
    """Returns a normalized copy, without the fields that only a running object has."""
    manifest: Json = normalized(document)
    metadata = Located(manifest).at("metadata")
    for mapping in (metadata, metadata.at("annotations"), metadata.at("labels")):
        for key in filter(_SERVER_FIELDS.fullmatch, mapping.entries):
            notes.dropped((*mapping.path, key), "This belongs to the running object.")
            del mapping.value[key]
    if manifest.pop("status", None):
        notes.dropped(("status",), "This belongs to the running object.")
    return dict(normalized(manifest))


def remove(field: Located, parent: Located) -> None:
    """Removes a value that has been read, so that it does not end up in an override as well."""
    if isinstance(parent.value, dict):
        parent.value.pop(field.path[-1], None)


def fix_in_place(workload: Workload, notes: Notes) -> None:
    """Fixes the errors that have only one sensible fix. `workload` is out of date afterwards."""
    root = workload.root
    if root.at("apiVersion").text != kinds.API_VERSION:
        notes.changed(("apiVersion",), f"apiVersion is now {kinds.API_VERSION}.")
        root.value["apiVersion"] = kinds.API_VERSION
    problems = rules.check_manifest(root.value, workload.context)
    reported = [problem.path for problem in problems if problem.rule not in SCHEMA_RULES]
    _drop_ineffective_fields(workload, notes)
    names: list[str] = []
    for group in workload.groups:
        if not group.is_head:
            name = group.spec.at("groupName")
            names.append(valid_name(name.text, NAME, name.path, notes, names))
            group.spec.value["groupName"] = names[-1]
        for probe in map(group.container.at, PROBES):
            if probe and any(is_within(path, probe.path) for path in reported):
                notes.changed(probe.path, "The probe is now the generated HTTP probe.")
                remove(probe, group.container)
        if (policy := group.pod.at("restartPolicy")).path in reported:
            notes.changed(policy.path, "restartPolicy is now Never, as KubeRay requires here.")
            group.pod.value["restartPolicy"] = "Never"
        _put_ray_container_first(group, notes)
        _normalize_replicas(group, workload.autoscales, notes)
        _drop_repeated_variables(group, notes)
        _spell_defaults(group)
    if workload.autoscales:
        workload.cluster.value.setdefault("autoscalerOptions", {})


def _drop_ineffective_fields(workload: Workload, notes: Notes) -> None:
    """Removes what KubeRay ignores, or refuses because it decides that itself."""
    kind, cluster = workload.kind, workload.cluster
    name = workload.head.spec.at("headService", "metadata", "name")
    if kind.serves and name.text:
        text = f"The Service's name is now {workload.name}-head-svc. Point its clients there."
        notes.changed(name.path, text)
        _prune(name, workload.head.spec)
    strategy = cluster.at("upgradeStrategy", "type")
    if kind.makes_cluster and strategy.text:
        notes.dropped(strategy.path, f"A {kind} replaces its cluster itself.")
        _prune(strategy, cluster)
    if not kind.makes_cluster and cluster.at("suspend").value is False:
        remove(cluster.at("suspend"), cluster)
    if kind.is_scheduled and workload.queue:
        text = "The queue has no effect, since the jobs inherit no label."
        notes.dropped(workload.queue.path, text)
        _prune(workload.queue, workload.root.at("metadata"))


def _prune(field: Located, root: Located) -> None:
    """Removes a value, and each mapping between it and `root` that held nothing else."""
    *steps, key = field.path[len(root.path) :]
    parent = root.at(*steps)
    del parent.value[key]
    if steps and not parent.value:
        _prune(parent, root)


def _put_ray_container_first(group: Group, notes: Notes) -> None:
    containers = group.pod.at("containers").value
    if (ray := misplaced_ray_container(group)) and isinstance(ray.value, dict):
        notes.changed(ray.path, "Ray's container is now the first, where KubeRay looks for it.")
        containers.insert(0, containers.pop(int(ray.path[-1])))
    name = group.container.at("name")
    if name.text == RAY_CONTAINER:
        return
    notes.changed(name.path, f"The container's name is now {RAY_CONTAINER}.")
    for sidecar in containers[1:]:
        if dig(sidecar, "name") == RAY_CONTAINER:
            sidecar["name"] = f"{RAY_CONTAINER}-sidecar"
    containers[0]["name"] = RAY_CONTAINER
    _rename_references(group.spec.at("template"), name.text)


def _rename_references(parent: Located, old: str) -> None:
    """Fields name a container, and so do the keys and values of some annotations."""
    for key, entry in parent.entries.items():
        if entry.value == old and (key == "containerName" or key.endswith("/default-container")):
            parent.value[key] = RAY_CONTAINER
        elif parent.path[-1] == "annotations" and old and key.endswith((f".{old}", f"/{old}")):
            parent.value[key.removesuffix(old) + RAY_CONTAINER] = parent.value.pop(key)
    for child in (*parent.entries.values(), *parent.items):
        _rename_references(child, old)


def _spell_defaults(group: Group) -> None:
    """Spells what Kubernetes fills in as the generated container does, so it needs no override."""
    container, resources = group.container, group.container.at("resources")
    limits, requests = resources.at("limits"), resources.at("requests")
    if limits.entries and isinstance(requests.value, dict | None):
        resources.value["requests"] = limits.value | (requests.value or {})
    for port in container.at("ports").items:
        if port.at("protocol").text == "TCP":
            del port.value["protocol"]
    tag = group.image.text.partition("@")[0].rpartition("/")[2].partition(":")[2]
    if container.at("imagePullPolicy").text == "IfNotPresent" and tag not in ("", "latest"):
        del container.value["imagePullPolicy"]


def _drop_repeated_variables(group: Group, notes: Notes) -> None:
    env = group.container.at("env")
    last = env.by_name
    for variable in env.items:
        if last[variable.at("name").text].path != variable.path:
            notes.dropped(variable.path, "A later variable has the same name, and that one counts.")
    if last:
        group.container.value["env"] = [variable.value for variable in last.values()]


def _normalize_replicas(group: Group, autoscales: bool, notes: Notes) -> None:
    if (strategy := group.spec.at("scaleStrategy")).at("workersToDelete").items:
        notes.dropped(strategy.path, "This names pods of the running cluster.")
    remove(strategy, group.spec)
    replicas = group.spec.at("replicas")
    if group.is_head or autoscales:
        if replicas.integer not in (None, 1 if group.is_head else group.min_replicas):
            text = "A cluster has one head." if group.is_head else "The autoscaler sets replicas."
            notes.dropped(replicas.path, text)
        remove(replicas, group.spec)
    else:
        count = replicas.number(group.min_replicas)
        group.spec.value.setdefault("minReplicas", min(count, group.max_replicas))
        group.spec.value.setdefault("maxReplicas", max(count, group.min_replicas))


def align_ports(group: Group, numbers: dict[str, int], notes: Notes) -> None:
    """Gives each of Ray's declared container ports the name and number that `ports` has for it."""
    ray_ports = {LISTENERS[name].container_port: port for name, port in numbers.items()}
    names = {port: name for name, port in ray_ports.items()}
    aligned = {}
    for port in group.container.at("ports").items:
        if not port.entries:
            continue
        old_name, number = port.at("name").text, port.at("containerPort").number(0)
        name = old_name if old_name in ray_ports else names.get(number) or old_name
        name = name or f"{number}-port"  # as KubeRay would name it in the Service
        if old_name and name != old_name:
            notes.changed(port.path, f"The port {old_name} is now named {name}.")
        if ray_ports.get(name, number) != number:
            text = f"The port is now {ray_ports[name]}, where Ray listens. To move it, set ports."
            notes.changed(port.at("containerPort").path, text)
        aligned[name] = port.value | {"name": name, "containerPort": ray_ports.get(name, number)}
    if aligned:
        group.container.value["ports"] = list(aligned.values())
