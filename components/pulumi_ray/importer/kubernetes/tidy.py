"""Prepares a manifest for reading: one spelling for each thing, and the faults mended that have
only one sensible mend."""

import re
from typing import Any

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.formats.manifest import PROBES, Group, Workload, misplaced_ray_container
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.outcomes import SHAPE_RULES
from pulumi_ray.kubernetes.workloads.pods import RAY_CONTAINER
from pulumi_ray.kubernetes.workloads.updates import UNWATCHED
from pulumi_ray.upstream import kinds
from pulumi_ray.upstream.listeners import LISTENERS
from pulumi_ray.upstream.names import NAME

_NUMBERS = re.compile(
    r"replicas|(min|max)Replicas|numOfHosts|(container|host)Port|backoffLimit|weight|priority"
    r"|ttlSecondsAfterFinished|\w+(Seconds|Threshold)"
)
_BOOLEANS = re.compile(
    "enableInTreeAutoscaling|shutdownAfterJobFinishes|hostNetwork|suspend|readOnly|reclaimable"
)
_TEXTS = re.compile(
    "labels|annotations|nodeSelector|rayStartParams|requests|limits|capability|deserved|resource"
)
# What the API server and our own components add to an object.
_SERVER_SIDE = re.compile(
    "uid|resourceVersion|generation|creationTimestamp|managedFields|selfLink|finalizers"
    r"|ownerReferences|kubectl\.kubernetes\.io/last-applied-configuration|pulumi\.com/.*"
    r"|pulumi-ray/awaited|deletion(Timestamp|GracePeriodSeconds)|ray\.io/originated-from-.*"
)


def normalised(value: Any, key: str = "") -> Any:
    """A copy in which `"2"` and `2`, and a null and a missing key, are spelt alike."""
    part = Located(value)
    if isinstance(value, list):
        return [normalised(item) for item in value]
    if isinstance(value, dict) and _TEXTS.fullmatch(key):
        return {name: each.text for name, each in part.entries.items() if name != UNWATCHED}
    if isinstance(value, dict):
        items = {name: normalised(item, name) for name, item in value.items() if item is not None}
        return {name: item for name, item in items.items() if item or not _may_go(name, item)}
    if _NUMBERS.fullmatch(key) and part.integer is not None:
        return part.integer
    if _BOOLEANS.fullmatch(key) and part.text.lower() in ("true", "false"):
        return part.is_true
    return part.text if key in ("value", "rayVersion") else value


def _may_go(key: str, empty: object) -> bool:
    """`emptyDir: {}` says something, but these do not."""
    keys = ("annotations", "labels", "env", "ports", "volumeMounts", "workerGroupSpecs")
    return key in keys and empty in ([], {})


def plain_copy(document: Json, notes: Notes) -> Json:
    """Without what only a running object has."""
    manifest: Json = normalised(document)
    metadata = Located(manifest).at("metadata")
    for holder in (metadata, metadata.at("annotations"), metadata.at("labels")):
        for key in filter(_SERVER_SIDE.fullmatch, holder.entries):
            notes.dropped((*holder.path, key), "belongs to the running object.")
            del holder.value[key]
    if manifest.pop("status", None):
        notes.dropped(("status",), "belongs to the running object.")
    tidied: Json = normalised(manifest)
    return tidied


def remove(part: Located, holder: Located) -> None:
    """Remove a value that has been read, so that it does not end up in an override as well."""
    if isinstance(holder.value, dict):
        holder.value.pop(part.path[-1], None)


def mend(workload: Workload, notes: Notes) -> None:
    """Change the manifest in place. The view is out of date afterwards."""
    root = workload.root
    if root.at("apiVersion").text != kinds.API_VERSION:
        notes.changed(("apiVersion",), f"is now {kinds.API_VERSION}.")
        root.value["apiVersion"] = kinds.API_VERSION
    found = rules.check_manifest(root.value, workload.context)
    faults = [problem.path for problem in found if problem.rule not in SHAPE_RULES]
    _leave_to_operator(workload, notes)
    names: list[str] = []
    for group in workload.groups:
        if not group.is_head:
            name = group.spec.at("groupName")
            names.append(notes.name(name.path, name.text, NAME, names))
            group.spec.value["groupName"] = names[-1]
        for probe in (group.container.at(kind) for kind in PROBES):
            if probe and any(is_within(path, probe.path) for path in faults):
                notes.changed(probe.path, "is now the derived HTTP probe.")
                remove(probe, group.container)
        if (restart := group.pod.at("restartPolicy")).path in faults:
            notes.changed(restart.path, "is now Never, the only policy that KubeRay takes here.")
            group.pod.value["restartPolicy"] = "Never"
        _put_ray_first(group, notes)
        _settle_replicas(group, workload.autoscales, notes)
        _settle_variables(group, notes)
    if workload.autoscales:
        workload.cluster.value.setdefault("autoscalerOptions", {})


def drop_idle_fields(workload: Workload, notes: Notes) -> None:
    """Remove what says nothing, and would stand in the way of a setting."""
    if not workload.kind.makes_cluster and workload.cluster.at("suspend").value is False:
        remove(workload.cluster.at("suspend"), workload.cluster)
    if workload.kind.is_scheduled and workload.queue:
        notes.dropped(workload.queue.path, "has no effect, since the jobs inherit no label.")
        _prune(workload.queue, workload.root.at("metadata"))


def _leave_to_operator(workload: Workload, notes: Notes) -> None:
    """Remove what KubeRay refuses because it decides that itself."""
    name = workload.head.spec.at("headService", "metadata", "name")
    if workload.kind.serves and name.text:
        notes.changed(name.path, f"is now {workload.name}-head-svc. Point its clients there.")
        _prune(name, workload.head.spec)
    strategy = workload.cluster.at("upgradeStrategy", "type")
    if workload.kind.makes_cluster and strategy.text:
        notes.dropped(strategy.path, f"a {workload.kind} replaces its cluster itself.")
        _prune(strategy, workload.cluster)


def _prune(part: Located, root: Located) -> None:
    """Remove a value, and each mapping between it and `root` that held nothing else."""
    *steps, key = part.path[len(root.path) :]
    holder = root.at(*steps)
    del holder.value[key]
    if steps and not holder.value:
        _prune(holder, root)


def _put_ray_first(group: Group, notes: Notes) -> None:
    containers = group.pod.at("containers").value
    if (ray := misplaced_ray_container(group)) and isinstance(ray.value, dict):
        containers.insert(0, containers.pop(int(ray.path[-1])))
    old = group.container.at("name").text
    if old == RAY_CONTAINER:
        return
    notes.changed(group.container.at("name").path, f"is now {RAY_CONTAINER}.")
    for other in containers[1:]:
        if dig(other, "name") == RAY_CONTAINER:
            other["name"] = f"{RAY_CONTAINER}-sidecar"
    containers[0]["name"] = RAY_CONTAINER
    _rename_references(group.spec.at("template"), old)


def _rename_references(part: Located, old: str) -> None:
    """Fields name a container, and so do the keys and values of some annotations."""
    for key, each in part.entries.items():
        annotation = part.path[-1] == "annotations"
        if each.value == old and (key == "containerName" or key.endswith("/default-container")):
            part.value[key] = RAY_CONTAINER
        elif annotation and old and key.endswith((f".{old}", f"/{old}")):
            part.value[key.removesuffix(old) + RAY_CONTAINER] = part.value.pop(key)
    for each in (*part.entries.values(), *part.items):
        _rename_references(each, old)


def _settle_variables(group: Group, notes: Notes) -> None:
    env = group.container.at("env")
    last = env.by_name
    for each in env.items:
        if last[each.at("name").text].path != each.path:
            notes.dropped(each.path, "a later variable has the same name, and that one counts.")
    if last:
        group.container.value["env"] = [each.value for each in last.values()]


def _settle_replicas(group: Group, autoscales: bool, notes: Notes) -> None:
    if (strategy := group.spec.at("scaleStrategy")).at("workersToDelete").items:
        notes.dropped(strategy.path, "names pods of the running cluster.")
    remove(strategy, group.spec)
    replicas = group.spec.at("replicas")
    if group.is_head or autoscales:
        if replicas.integer not in (None, 1 if group.is_head else group.min_replicas):
            why = "a cluster has one head." if group.is_head else "is the autoscaler's to set."
            notes.dropped(replicas.path, why)
        remove(replicas, group.spec)
    else:
        count = replicas.number(group.min_replicas)
        group.spec.value.setdefault("minReplicas", min(count, group.max_replicas))
        group.spec.value.setdefault("maxReplicas", max(count, group.min_replicas))


def align_ports(group: Group, numbers: dict[str, int], notes: Notes) -> None:
    """Give each declared port of Ray's the name and the number that the port model has for it."""
    ours = {LISTENERS[name].container_port: port for name, port in numbers.items()}
    names = {port: name for name, port in ours.items()}
    aligned = {}
    for port in (each for each in group.container.at("ports").items if each.entries):
        given, number = port.at("name").text, port.at("containerPort").number(0)
        # A port with no name gets the one that KubeRay would give it in the Service.
        name = given if given in ours else names.get(number) or given or f"{number}-port"
        if given and name != given:
            notes.changed(port.path, f"the port {given} is now named {name}.")
        if ours.get(name, number) != number:
            how = f"is now {ours[name]}, where Ray listens. To move that, set ports."
            notes.changed(port.at("containerPort").path, how)
        aligned[name] = port.value | {"name": name, "containerPort": ours.get(name, number)}
    if aligned:
        group.container.value["ports"] = list(aligned.values())
