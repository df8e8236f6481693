"""The environment for a set of manifests."""

from collections.abc import Sequence

from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.core.problems import closest_match
from pulumi_ray.core.yaml_reader import as_written
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import ClusterContext, Queue, Workload, workload_or_queue
from pulumi_ray.importer.kubernetes import tidy
from pulumi_ray.importer.kubernetes.exposure import Companions
from pulumi_ray.importer.kubernetes.queues import queue_settings
from pulumi_ray.importer.kubernetes.workloads import workload_settings
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.settings import hoist_common
from pulumi_ray.kubernetes.labels import owner
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.kinds import KINDS
from pulumi_ray.upstream.names import NAME
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, PRIORITY_LABEL, ROOT_QUEUE

_COMPANIONS = ("NetworkPolicy", "PodMonitor")
# How the paths end at which a pod names an object that it cannot start without.
_REFERENCES: dict[str, list[tuple[str, ...]]] = {
    "ConfigMap": [(key, "name") for key in ("configMap", "configMapRef", "configMapKeyRef")],
    "Secret": [("secretName",), *((key, "name") for key in ("secretRef", "secretKeyRef"))],
    "PersistentVolumeClaim": [("claimName",)],
    "ServiceAccount": [("serviceAccountName",)],
}


def manifests_environment(documents: Sequence[Notes], surroundings: ClusterContext) -> Json:
    companions: dict[object, list[Located]] = {}
    for root in (Located(each.document) for each in documents):
        if root.at("kind").text in _COMPANIONS and (key := owner(root.value)):
            companions.setdefault(key, []).append(root)
    owners = {
        owner(each.document) for each in documents if workload_or_queue(each.document, surroundings)
    }
    given = {_identity(Located(each.document)) for each in documents}

    sections: dict[str, Json] = {kind.section: {} for kind in KINDS.values()}
    queues: dict[str, tuple[Json, Notes]] = {}
    operator: Json = {}
    gangs = False
    for notes in documents:
        subject, key = workload_or_queue(notes.document, surroundings), owner(notes.document)
        if subject is None:
            holds_code = notes.document.get("kind") == "ConfigMap"
            if holds_code or not (key in companions and key in owners):
                _skip(notes, documents)
            continue
        if maker := min(_makers(notes.document) & given, default=None):
            what = "job" if KINDS[maker[0]].is_scheduled else "cluster"
            notes.dropped((), f"this {what} is made by the {maker[0]} {maker[2]}.")
            continue
        manifest = tidy.plain_copy(notes.document, notes)
        found: Json = queues if isinstance(subject, Queue) else sections[subject.kind.section]
        name = _name(manifest, found, notes)
        if isinstance(subject, Queue):
            queues[name] = manifest, notes
        elif _is_whole(subject, notes):
            own_companions = Companions(companions.get(key, []))
            found[name] = workload_settings(manifest, surroundings, own_companions, notes)
            operator |= own_companions.operator()
            ranked = subject.root.at("metadata", "labels", PRIORITY_LABEL)
            gangs = gangs or subject.under_volcano or bool(ranked)

    workloads = [each for section in sections.values() for each in section.values()]
    volcano, declared = queue_settings(queues)
    named = [each.get("queue") for each in workloads] + [q.get("parent") for q in declared.values()]
    for name in dict.fromkeys(map(str, filter(None, named))):
        # In a stranger's files a near miss is more likely a typo, and is left for `check` to name.
        typo = not any(owners) and workloads and closest_match(name, queues)
        if name not in (DEFAULT_QUEUE, ROOT_QUEUE, *declared) and not typo:
            declared[name] = {"existing": True}
    environment = {"ray_version": dig(workloads, 0, "ray_version") or versions.NEWEST_RAY}
    environment |= hoist_common(workloads, ("ray_version", "python_version", "auth", "ports"))
    # A namespace that a stranger's manifest names exists, and must outlive this stack.
    borrowed = not any(owners) and any("namespace" in each for each in workloads)
    kubernetes = {
        **hoist_common(workloads, ["namespace"]),
        "create_namespaces": False if borrowed else None,
        "operator": operator,
        "volcano": volcano if gangs or declared else {"enabled": False},
        "queues": declared,
        **sections,
    }
    return environment | {"kubernetes": drop_empty(kubernetes)}


def _identity(root: Located) -> tuple[str, str, str]:
    metadata = root.at("metadata")
    return root.at("kind").text, metadata.at("namespace").text, metadata.at("name").text


def _makers(document: Json) -> set[tuple[str, str, str]]:
    """`kubectl get` lists the clusters of jobs and services beside them."""
    metadata = Located(document).at("metadata")
    return {
        (each.at("kind").text, metadata.at("namespace").text, each.at("name").text)
        for each in metadata.at("ownerReferences").items
        if (kind := KINDS.get(each.at("kind").text)) and kind.makes_cluster
    }


def _skip(notes: Notes, documents: Sequence[Notes]) -> None:
    kind, _, name = _identity(Located(notes.document))
    what = f"{kind} {name}".strip() or "this document"
    notes.dropped((), f"{what} is no Ray workload or Volcano queue. Deploy it as before.")
    for other in (each for each in documents if Located(each.document).at("kind").text in KINDS):
        for path, _, value in as_written(other.document):
            if value == name and any(path[-len(end) :] == end for end in _REFERENCES.get(kind, ())):
                message = f"needs {what}, which the stack file does not create."
                other.warning(path, message, "Deploy that first, in the same namespace.")


def _name(manifest: Json, taken: Json, notes: Notes) -> str:
    metadata = Located(manifest).at("metadata")
    given = metadata.at("name").text or metadata.at("generateName").text
    pattern = ".+" if manifest["kind"] == "Queue" else NAME  # workloads refer to a queue by name
    name = notes.name(("metadata", "name"), given, pattern, taken)
    kept = {key: each.value for key, each in metadata.entries.items() if key != "generateName"}
    manifest["metadata"] = kept | {"name": name}
    return name


def _is_whole(workload: Workload, notes: Notes) -> bool:
    """Whether each group has a container to read. A job may also have no cluster at all."""
    groups = [workload.head, *workload.workers]
    if all(group.container.entries for group in groups) or (
        workload.kind.runs_once and not workload.cluster
    ):
        return True
    message = f"{workload.kind} {workload.name} is left out, since a group has no container."
    notes.fault(workload.cluster.path, message, "Add Ray's, and import again.", "group-settings")
    notes.left_out.append(())
    return False
