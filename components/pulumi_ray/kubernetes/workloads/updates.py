"""Makes each edit take effect, and replaces a workload only for one that needs it."""

import copy
import json
import re
from collections.abc import Iterator

from pulumi_ray.core.data import Json, by_name, differences, dig, drop_empty, merge
from pulumi_ray.core.placeholders import DeferredText, accepts_placeholders, unknowns
from pulumi_ray.core.problems import KeyPath, dotted
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.kubernetes.status import condition
from pulumi_ray.kubernetes.workloads import job_runs
from pulumi_ray.kubernetes.workloads.exposure import SCHEMES
from pulumi_ray.upstream.kinds import JOB, KINDS, SERVICE

UNWATCHED = "pulumi-ray/unwatched"

_SERVE_PORT = "pulumi-ray/serve-port"
_HEAD_ANNOTATIONS = (*SERVICE.cluster_path, "headGroupSpec", "template", "metadata", "annotations")
_SUSPENSION = ("RayClusterSuspending", "RayClusterSuspended")
_MARK = ("metadata", "annotations", UNWATCHED)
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


def adapt_to_live(manifest: Json, live: Json | None) -> Json:
    """Adds what KubeRay needs to get from the live object to this result of `as_deployed`."""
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
    old, new = (dig(like_kuberay(side), *field) for side in (live, manifest))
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
    new = copy.deepcopy(new)
    before, after = (dig(side, *field, "workerGroupSpecs") for side in (old, new))
    if isinstance(before, list) and isinstance(after, list):
        del after[len(before) :]
    elif before is None and isinstance(after, list):
        del dig(new, *field)["workerGroupSpecs"]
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
