"""Converts a set of manifests to an environment."""

from collections.abc import Sequence
from typing import NamedTuple

from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.core.problems import closest_match
from pulumi_ray.core.yaml_reader import as_written
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Queue, Workload, workload_or_queue
from pulumi_ray.importer.kubernetes.normalize import without_server_fields
from pulumi_ray.importer.kubernetes.queues import convert_queues
from pulumi_ray.importer.kubernetes.workloads import convert_workload
from pulumi_ray.importer.minimize import hoist_common
from pulumi_ray.importer.notes import Notes, valid_name
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.kinds import KINDS
from pulumi_ray.upstream.names import NAME
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, PRIORITY_LABEL, ROOT_QUEUE

# The ends of the paths at which a pod names an object that it cannot start without.
_REFERENCES: dict[str, list[tuple[str, ...]]] = {
    "ConfigMap": [(key, "name") for key in ("configMap", "configMapRef", "configMapKeyRef")],
    "Secret": [("secretName",), *((key, "name") for key in ("secretRef", "secretKeyRef"))],
    "PersistentVolumeClaim": [("claimName",)],
    "ServiceAccount": [("serviceAccountName",)],
}


class ObjectId(NamedTuple):
    kind: str
    namespace: str
    name: str


def convert_manifests(documents: Sequence[Notes], context: ClusterContext) -> Json:
    """Returns the environment for the manifests that these notes are about."""
    in_file = {_object_id(notes.document) for notes in documents}
    sections: dict[str, Json] = {kind.section: {} for kind in KINDS.values()}
    queues: dict[str, tuple[Json, Notes]] = {}
    needs_volcano = False
    for notes in documents:
        subject = workload_or_queue(notes.document, context)
        if subject is None:
            _note_dropped_object(notes, documents)
            continue
        if owner := min(_owners(notes.document) & in_file, default=None):
            what = "job" if KINDS[owner.kind].is_scheduled else "cluster"
            notes.dropped((), f"This {what} is created by the {owner.kind} {owner.name}.")
            continue
        manifest = without_server_fields(notes.document, notes)
        if isinstance(subject, Queue):
            queues[_assign_name(manifest, queues, notes)] = manifest, notes
        elif _has_containers(subject):
            section = sections[subject.kind.section]
            name = _assign_name(manifest, section, notes)
            section[name] = convert_workload(manifest, context, notes)
            has_priority = bool(subject.root.at("metadata", "labels", PRIORITY_LABEL))
            needs_volcano = needs_volcano or subject.under_volcano or has_priority
        else:
            message = f"{subject.kind} {subject.name} is left out, since a group has no container."
            notes.error(subject.cluster.path, message, "Add Ray's container, and import again.")

    workloads = [workload for section in sections.values() for workload in section.values()]
    volcano, queue_settings = convert_queues(queues)
    queue_settings |= _existing_queues(workloads, queue_settings)
    environment = {"ray_version": dig(workloads, 0, "ray_version") or versions.NEWEST_RAY}
    environment |= hoist_common(workloads, ("ray_version", "python_version", "auth", "ports"))
    # A namespace that a manifest names already exists, and must outlive this stack.
    names_namespace = any("namespace" in workload for workload in workloads)
    kubernetes = {
        **hoist_common(workloads, ["namespace"]),
        "create_namespaces": False if names_namespace else None,
        "volcano": volcano if needs_volcano or queue_settings else {"enabled": False},
        "queues": queue_settings,
        **sections,
    }
    return environment | {"kubernetes": drop_empty(kubernetes)}


def _existing_queues(workloads: list[Json], queues: Json) -> Json:
    """Returns the settings of the queues that the file refers to and does not define."""
    references = [workload.get("queue") for workload in workloads]
    references += [queue.get("parent") for queue in queues.values()]
    existing = {}
    for name in map(str, filter(None, references)):
        # A near miss is more likely a typo, which `check` then reports.
        is_typo = workloads and closest_match(name, queues)
        if name not in (DEFAULT_QUEUE, ROOT_QUEUE, *queues) and not is_typo:
            existing[name] = {"existing": True}
    return existing


def _object_id(document: Json) -> ObjectId:
    root = Located(document)
    metadata = root.at("metadata")
    return ObjectId(root.at("kind").text, metadata.at("namespace").text, metadata.at("name").text)


def _owners(document: Json) -> set[ObjectId]:
    """`kubectl get` lists the clusters of jobs and services beside their owners."""
    metadata = Located(document).at("metadata")
    return {
        ObjectId(owner.at("kind").text, metadata.at("namespace").text, owner.at("name").text)
        for owner in metadata.at("ownerReferences").items
        if (kind := KINDS.get(owner.at("kind").text)) and kind.makes_cluster
    }


def _note_dropped_object(notes: Notes, documents: Sequence[Notes]) -> None:
    kind, _, name = _object_id(notes.document)
    what = f"{kind} {name}".strip() or "This document"
    notes.dropped((), f"{what} is not a Ray workload or a Volcano queue. Deploy it as before.")
    for other in documents:
        if _object_id(other.document).kind not in KINDS:
            continue
        for path, _, value in as_written(other.document):
            if value == name and any(path[-len(end) :] == end for end in _REFERENCES.get(kind, ())):
                text = f"The pod needs {what}, and you deploy that first, in the same namespace."
                other.assumed(path, text)


def _assign_name(manifest: Json, taken: Json, notes: Notes) -> str:
    """Gives the manifest a valid name that is not taken, and returns that name."""
    metadata = Located(manifest).at("metadata")
    original = metadata.at("name").text or metadata.at("generateName").text
    if isinstance(metadata.at("name").value, dict | list):
        notes.error(("metadata", "name"), "The name is not text.", "Fix it, and import again.")
    pattern = ".+" if manifest["kind"] == "Queue" else NAME  # workloads refer to a queue by name
    name = valid_name(original, pattern, ("metadata", "name"), notes, taken)
    kept = {key: entry.value for key, entry in metadata.entries.items() if key != "generateName"}
    manifest["metadata"] = kept | {"name": name}
    return name


def _has_containers(workload: Workload) -> bool:
    """Whether each group has a container. A job may also have no cluster at all."""
    if workload.kind.runs_once and not workload.cluster:
        return True
    return all(group.container.entries for group in (workload.head, *workload.workers))
