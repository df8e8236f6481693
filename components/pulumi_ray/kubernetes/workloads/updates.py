"""Makes each edit take effect, and replaces a workload only for one that needs it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from pulumi_ray.core.data import Json, by_name, differences, dig, drop_empty, merge
from pulumi_ray.core.placeholders import DeferredText, accepts_placeholders, unknowns
from pulumi_ray.core.problems import KeyPath, dotted
from pulumi_ray.core.yaml_reader import YamlError
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.kubernetes.status import condition
from pulumi_ray.kubernetes.workloads import grpc, inferred, job_runs
from pulumi_ray.kubernetes.workloads.exposure import SCHEMES
from pulumi_ray.kubernetes.workloads.inferred import Inferred
from pulumi_ray.upstream.kinds import JOB, KINDS, SERVICE

UNWATCHED = "pulumi-ray/unwatched"

_SERVE_PORT = "pulumi-ray/serve-port"
_HEAD_ANNOTATIONS = (*SERVICE.cluster_path, "headGroupSpec", "template", "metadata", "annotations")
_SUSPENSION = ("RayClusterSuspending", "RayClusterSuspended")
_MARK = ("metadata", "annotations", UNWATCHED)
_NEVER_DEFAULTED = {"affinity", "nodeSelector", "readOnly"}
# A load balancer's other annotations can be edited in place.
_KIND_OF_BALANCER = {
    *(key for annotations in SCHEMES.values() for key in annotations),
    "service.beta.kubernetes.io/aws-load-balancer-name",
    "service.beta.kubernetes.io/aws-load-balancer-type",
}


def replacing_paths(manifest: Json, live: Json | None = None) -> list[str]:
    """Returns the properties whose change must replace a workload. A job's depend on `live`."""
    kind = KINDS[manifest["kind"]]
    paths = _rerunning_paths(manifest, live) if kind is JOB else kind.replace_paths(manifest)
    # No cloud turns one kind of load balancer into another.
    balancer = [_property_path(_MARK)] if kind.serves else []
    # `kind` changes when a workload moves to another section of a stack file.
    return ["kind", *paths, *balancer]


def sparing_inferred(paths: list[str], manifest: Json, live: Json) -> list[str]:
    """Narrows the result of `replacing_paths`, so that what is inferred is edited in place."""
    if not inferred_changes(manifest, live):
        return paths
    whole = (like_kuberay(live), manifest)
    stated = [inferred.without(side) for side in whole]

    def narrowed(path: KeyPath, pattern: KeyPath) -> Iterator[KeyPath]:
        values, bare = ([dig(side, *path) for side in sides] for sides in (whole, stated))
        if values == bare:  # nothing in it is inferred
            yield (*path, *pattern)
        elif pattern and pattern[0] != "*":
            yield from narrowed((*path, pattern[0]), pattern[1:])
        elif bare[0] == bare[1]:
            return
        elif all(isinstance(value, dict | list) for value in values):
            parts = (value if isinstance(value, dict) else range(len(value)) for value in values)
            for step in dict.fromkeys(chain(*parts)):
                yield from narrowed((*path, step), pattern[1:])
        else:
            yield (*path, *pattern)

    def around(path: str) -> list[str]:
        if path == "spec" or not re.fullmatch(r"spec(\.\w+|\[\*])+", path):
            return [path]
        return [*map(_property_path, narrowed((), tuple(re.findall(r"\w+|\*", path))))]

    return [narrow for path in paths for narrow in around(path)]


def inferred_changes(manifest: Json, live: Json) -> dict[str, tuple[Inferred, Inferred]]:
    """Returns the live and the new inferences of each group in which they differ."""
    old, new = inferred.by_group(live), inferred.by_group(manifest)
    return {name: (old[name], new[name]) for name in new if old.get(name, new[name]) != new[name]}


def _keeps_inferred(manifest: Json, live: Json) -> bool:
    """Whether KubeRay would start new pods only for what is inferred, which can therefore wait."""
    kind, changes = KINDS[manifest["kind"]], inferred_changes(manifest, live).values()
    recreates_pods = dig(manifest, *kind.cluster_path, "upgradeStrategy", "type") == "Recreate"
    if not (changes and (kind.serves or recreates_pods)):
        return False
    for before, after in changes:
        if any(old and old != new for old, new in zip(before[1:], after[1:], strict=True)):
            return False  # the pods have something that is no longer true
        if after.grpc_port and after.grpc_port != _live_grpc_port(live):
            return False  # Serve starts to listen only on a new cluster
    running, wanted = (inferred.without(like_kuberay(side)) for side in (live, manifest))
    field = kind.cluster_path
    old, new = (dig(side, *field) for side in _without_new_groups(running, wanted, *field))
    return not any(_is_edit(path, dig(new, *path)) for path in differences(old, new))


def _is_edit(path: KeyPath, value: object) -> bool:
    """A key that only the live object has may be a default, and an unknown value may be its own."""
    if value is None:
        return isinstance(path[-1], int) or not _NEVER_DEFAULTED.isdisjoint(path)
    return not any(unknowns(value))


def _live_grpc_port(service: Json) -> int | None:
    with suppress(YamlError):
        return grpc.port_in(Located(service).at("spec", "serveConfigV2").parsed().value)
    return None


def _rerunning_paths(job: Json, live: Json | None) -> list[str]:
    if live is None:
        return job_runs.defining_paths(job)
    if dig(live, "status", "jobDeploymentStatus") == "ValidationFailed":  # KubeRay never retries it
        return ["spec", *JOB.replace_paths(job)]
    # Paths alone go by positions in lists, which a variable for metrics or a removed group shifts.
    is_known = not any(unknowns(job))
    is_same = is_known and job_runs.is_same_run(job_runs.digests(live), job_runs.digests(job))
    defining = [] if is_same else job_runs.defining_paths(job)
    return defining if job_runs.has_started(live) else [*defining, *JOB.replace_paths(job)]


def in_live_order(manifest: Json, live: Json | None) -> Json:
    """Puts new worker groups last, since Pulumi and KubeRay both know a group by its position."""
    field = (*KINDS[manifest["kind"]].cluster_path, "workerGroupSpecs")
    groups, running = (by_name(dig(side, *field)) for side in (manifest, live))
    if not (groups and running):
        return manifest
    ordered = _copy_along(manifest, field[:-1])
    names = [name for name in running | groups if name in groups]
    dig(ordered, *field[:-1])[field[-1]] = [groups[name] for name in names]
    return ordered


def _copy_along(manifest: Json, path: KeyPath) -> Json:
    """Returns a copy in which the mapping at `path` can be edited."""
    if not path:
        return dict(manifest)
    key = str(path[0])
    return manifest | {key: _copy_along(manifest[key], path[1:])}


def adapt_to_live(manifest: Json, live: Json | None, resolved: Json | None = None) -> Json:
    """Adds what KubeRay needs to get from the live object to this result of `as_deployed`.

    `resolved` is the same manifest with the values of its Outputs, if those are known.
    """
    adapted = _with_transitions(manifest, live)
    if live and _keeps_inferred(_with_transitions(resolved, live) if resolved else adapted, live):
        return inferred.as_in(adapted, live)
    return adapted


def _with_transitions(manifest: Json, live: Json | None) -> Json:
    kind, manifest = KINDS[manifest["kind"]], in_live_order(manifest, live)
    if live is None or not isinstance(manifest["spec"], dict):
        return manifest
    if not kind.makes_cluster and _has_been_suspended(live):
        # KubeRay resumes a cluster only for `suspend: false`, and not when the field is removed.
        return manifest | {"spec": {"suspend": False} | manifest["spec"]}
    if kind.serves and isinstance(dig(manifest, *_HEAD_ANNOTATIONS), dict):
        # Only at an upgrade does KubeRay rewrite the Service, and a patch cannot remove its port.
        before, after = _moved_serve_port(live), _moved_serve_port(manifest)
        if mark := after if before != after else dig(live, *_HEAD_ANNOTATIONS, _SERVE_PORT):
            manifest = _copy_along(manifest, _HEAD_ANNOTATIONS)
            dig(manifest, *_HEAD_ANNOTATIONS)[_SERVE_PORT] = mark
    return manifest


def _has_been_suspended(cluster: Json) -> bool:
    """Whether Pulumi, and not a person or another controller, has ever suspended the cluster."""
    for owner in dig(cluster, "metadata", "managedFields") or []:
        if dig(owner, "fieldsV1", "f:spec", "f:suspend") is not None:
            return str(owner["manager"]).startswith("pulumi")
    is_held = any(condition(cluster, kind).get("status") == "True" for kind in _SUSPENSION)
    return is_held or dig(cluster, "spec", "suspend") is not None


def _moved_serve_port(service: Json) -> str:
    port = dig(by_name(dig(service, "spec", "serveService", "spec", "ports")), "serve")
    number = dig(port, "port")
    return str(number) if type(number) is int and number != dig(port, "targetPort") else "default"


def edits_cluster(manifest: Json, live: Json) -> bool:
    """Whether a manifest states anything of its cluster that the live object does not."""
    field = KINDS[manifest["kind"]].cluster_path
    old, new = (dig(inferred.without(like_kuberay(side)), *field) for side in (live, manifest))
    return any(dig(new, *path) is not None for path in differences(old, new))


def as_deployed(manifest: Json) -> Json:
    """Returns a manifest in the form in which only an edit makes it differ from the live one."""
    if _has_balancer(manifest):
        manifest = merge(manifest, _kind_of_balancer(manifest))
    return like_kuberay(manifest)


def equivalent_paths(manifest: Json, live: Json) -> list[str]:
    """Returns the properties that `as_deployed` changes, whose live values already mean the same.

    Pulumi's state has one spelling or the other, and neither may count as an edit.
    """
    wanted, current = as_deployed(manifest), as_deployed(live)
    paths = [*_normalized_paths(manifest, wanted), *([_MARK] if _has_balancer(manifest) else [])]
    return [
        _property_path(path)
        for path in dict.fromkeys(paths)
        if dig(live, *path[:-1]) is not None and dig(current, *path) == dig(wanted, *path)
    ]


def _normalized_paths(before: object, after: object, path: KeyPath = ()) -> Iterator[KeyPath]:
    if isinstance(before, dict | list) and after is not None:
        for step in before if isinstance(before, dict) else range(len(before)):
            yield from _normalized_paths(dig(before, step), dig(after, step), (*path, step))
    elif before != after:
        yield path


def _property_path(path: KeyPath) -> str:
    def spell(step: str | int) -> str:
        if step == "*":
            return "[*]"
        return f".{step}" if str(step).isidentifier() else f"[{json.dumps(step)}]"

    return "".join(map(spell, path)).removeprefix(".")


def _has_balancer(manifest: Json) -> bool:
    return bool(dig(manifest, "spec", "serveService", "spec", "type") == "LoadBalancer")


def _kind_of_balancer(manifest: Json) -> Json:
    """Returns a service's annotation, with only what no cloud can change in a load balancer."""

    def immutable_fields(metadata: object) -> object:
        annotations = dig(metadata, "annotations") or {}
        if isinstance(metadata, DeferredText) or isinstance(annotations, DeferredText):
            return DeferredText("<load balancer>", immutable_fields, metadata)
        kept = {key: value for key, value in annotations.items() if key in _KIND_OF_BALANCER}
        return drop_empty({"name": dig(metadata, "name"), "annotations": kept})

    kind = immutable_fields(dig(manifest, "spec", "serveService", "metadata"))
    return {"metadata": _annotation({"serveService": kind})}


def replaces_workload(old: Json, new: Json) -> bool:
    """Whether Pulumi replaces a workload that has started, for this edit."""
    return any(_replacing_edits(old, adapt_to_live(new, old)))


def replacing_differences(manifest: Json, live: Json) -> list[str]:
    """Returns the paths at which applying a manifest over a live object would not take effect."""
    new = adapt_to_live(as_deployed(manifest), live)
    # A key that only the live object has may be one of the API server's defaults.
    paths = _replacing_edits(like_kuberay(live), new)
    return [
        dotted(path) for path in paths if isinstance(path[-1], int) or dig(new, *path) is not None
    ]


def _replacing_edits(old: Json, new: Json) -> Iterator[KeyPath]:
    old, new = inferred.without(old), inferred.without(new)
    paths = replacing_paths(new, old | {"status": {"jobStatus": "RUNNING"}})
    patterns = (re.escape(re.sub(r'\["(.*)"\]', r".\1", path)) for path in paths)
    forcing = re.compile(f"({'|'.join(patterns)})($|[.[])".replace(r"\*", r"\d+"))
    old, new = _without_new_groups(old, new, *KINDS[new["kind"]].cluster_path)
    return (path for path in differences(old, new) if forcing.match(dotted(path)))


def upgrades_service(old: Json, new: Json) -> bool:
    """Whether KubeRay moves a service to a new cluster for this edit."""
    field = SERVICE.cluster_path
    before, after = (dig(side, *field) for side in _without_new_groups(old, new, *field))
    return bool(before != after)


def _without_new_groups(old: Json, new: Json, *field: str | int) -> tuple[Json, Json]:
    """Drops the groups that `new` adds at the end, since KubeRay starts those in place."""
    before, after = (dig(side, *field, "workerGroupSpecs") for side in (old, new))
    if isinstance(before, list | None) and isinstance(after, list):
        new = _copy_along(new, field)
        if before is None:
            del dig(new, *field)["workerGroupSpecs"]
        else:
            dig(new, *field)["workerGroupSpecs"] = after[: len(before)]
    return old, new


def mark_unwatched(manifest: Json) -> Json:
    """Repeats the fields of a RayService that KubeRay ignores in annotations that it watches."""
    cluster = dig(manifest, *SERVICE.cluster_path)
    if not isinstance(cluster, dict):
        return manifest
    gang = {key: dig(manifest, "metadata", "labels", key) for key in labels.GANG}
    groups: Json = {"headGroupSpec": _with_unwatched(cluster.get("headGroupSpec"), gang)}
    if isinstance(workers := cluster.get("workerGroupSpecs"), list):
        groups["workerGroupSpecs"] = [_with_unwatched(group, {}) for group in workers]
    balancer = dig(manifest, "spec", "serveService", "metadata")
    marks = {
        "metadata": _annotation({"serveService": balancer}),
        "spec": {"rayClusterConfig": groups},
    }
    marked: Json = merge(manifest, marks)
    return marked


def _with_unwatched(group: object, more: Json) -> object:
    sizes = {key: dig(group, key) for key in ("replicas", "minReplicas", "maxReplicas")}
    fields = sizes | more | {"tolerations": dig(group, "template", "spec", "tolerations")}
    return merge(group, {"template": {"metadata": _annotation(fields)}})


def _annotation(fields: Json) -> Json:
    return {"annotations": {UNWATCHED: _as_json(drop_empty(fields))}}


@accepts_placeholders
def _as_json(fields: Json) -> str:
    return json.dumps(fields, sort_keys=True)
