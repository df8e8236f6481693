"""Makes edits take effect which KubeRay would accept and then not apply."""

import copy
import json
import re
from collections.abc import Iterator

from pulumi_ray.core.data import Json, differences, dig, merge, present
from pulumi_ray.core.placeholders import Late, derived
from pulumi_ray.core.problems import Path, dotted
from pulumi_ray.render.kubernetes.exposure import SCHEMES
from pulumi_ray.render.kubernetes.spelling import as_stored
from pulumi_ray.upstream.kinds import KINDS, SERVICE
from pulumi_ray.upstream.volcano import PRIORITY_LABEL, QUEUE_LABEL

UNWATCHED = "pulumi-ray/unwatched"

_MARK = ("metadata", "annotations", UNWATCHED)
# A load balancer's other annotations can be edited in place.
_KIND_OF_BALANCER = {
    *(key for annotations in SCHEMES.values() for key in annotations),
    "service.beta.kubernetes.io/aws-load-balancer-name",
    "service.beta.kubernetes.io/aws-load-balancer-type",
}


def replacing_paths(manifest: Json) -> list[str]:
    """The properties whose change must replace a workload."""
    kind = KINDS[manifest["kind"]]
    # No cloud turns one kind of load balancer into another.
    balancer = [_property_path(_MARK)] if kind.serves else []
    # `kind` changes when a workload moves to another section of a stack file.
    return ["kind", *kind.replace_paths(manifest), *balancer]


def as_deployed(manifest: Json) -> Json:
    """A manifest as it is deployed, so that only an edit makes it differ from the live one."""
    if _has_balancer(manifest):
        manifest = merge(manifest, _kind_of_balancer(manifest))
    return as_stored(manifest)


def may_be_respelt(manifest: Json) -> bool:
    """Whether release 0.1.0, which deployed manifests as they were, may have left another form."""
    return _has_balancer(manifest) or as_deployed(manifest) != manifest


def same_but_for_spelling(manifest: Json, live: Json) -> list[str]:
    """The properties that `as_deployed` changes, and whose live values already mean the same.

    Pulumi's state has one spelling or the other, and neither may count as an edit.
    """
    wanted, found = as_deployed(manifest), as_deployed(live)
    paths = [*_respelt(manifest, wanted), *([_MARK] if _has_balancer(manifest) else [])]
    return [
        _property_path(path)
        for path in dict.fromkeys(paths)
        if dig(live, *path[:-1]) is not None and dig(found, *path) == dig(wanted, *path)
    ]


def _respelt(before: object, after: object, path: Path = ()) -> Iterator[Path]:
    if isinstance(before, dict | list) and after is not None:
        for step in before if isinstance(before, dict) else range(len(before)):
            yield from _respelt(dig(before, step), dig(after, step), (*path, step))
    elif before != after:
        yield path


def _property_path(path: Path) -> str:
    def spell(step: str | int) -> str:
        return f".{step}" if str(step).isidentifier() else f"[{json.dumps(step)}]"

    return "".join(map(spell, path)).removeprefix(".")


def _has_balancer(manifest: Json) -> bool:
    return bool(dig(manifest, "spec", "serveService", "spec", "type") == "LoadBalancer")


def _kind_of_balancer(manifest: Json) -> Json:
    """The mark of a service, with only what no cloud can change in a load balancer."""

    def fixed(metadata: object) -> object:
        annotations = dig(metadata, "annotations") or {}
        if isinstance(metadata, Late) or isinstance(annotations, Late):
            return Late("<load balancer>", fixed, metadata)
        kept = {key: value for key, value in annotations.items() if key in _KIND_OF_BALANCER}
        return present({"name": dig(metadata, "name"), "annotations": kept})

    kind = fixed(dig(manifest, "spec", "serveService", "metadata"))
    return {"metadata": _annotation({"serveService": kind})}


def replaces(old: Json, new: Json) -> bool:
    """Whether Pulumi, given `replacing_paths`, replaces a workload for this edit."""
    patterns = (re.escape(re.sub(r'\["(.*)"\]', r".\1", path)) for path in replacing_paths(new))
    forcing = re.compile(f"({'|'.join(patterns)})($|[.[])".replace(r"\*", r"\d+"))
    old, new = _without_new_groups(old, new, "spec")
    return any(forcing.match(dotted(path)) for path in differences(old, new))


def upgrades(old: Json, new: Json) -> bool:
    """Whether KubeRay moves a service to a new cluster for this edit."""
    place = SERVICE.cluster_path
    before, after = (dig(each, *place) for each in _without_new_groups(old, new, *place))
    return bool(before != after)


def _without_new_groups(old: Json, new: Json, *place: str | int) -> tuple[Json, Json]:
    """Groups that are added at the end are started in place."""
    new = copy.deepcopy(new)
    before, after = (dig(each, *place, "workerGroupSpecs") for each in (old, new))
    if isinstance(before, list) and isinstance(after, list):
        del after[len(before) :]
    return old, new


def mark_unwatched(manifest: Json) -> Json:
    """A RayService, with the fields that KubeRay does not watch repeated where it does."""
    cluster = dig(manifest, *SERVICE.cluster_path)
    if not isinstance(cluster, dict):
        return manifest
    gang = {key: dig(manifest, "metadata", "labels", key) for key in (QUEUE_LABEL, PRIORITY_LABEL)}
    groups: Json = {"headGroupSpec": _marked(cluster.get("headGroupSpec"), gang)}
    if isinstance(workers := cluster.get("workerGroupSpecs"), list):
        groups["workerGroupSpecs"] = [_marked(group, {}) for group in workers]
    balancer = dig(manifest, "spec", "serveService", "metadata")
    marks = {
        "metadata": _annotation({"serveService": balancer}),
        "spec": {"rayClusterConfig": groups},
    }
    marked: Json = merge(manifest, marks)
    return marked


def _marked(group: object, more: Json) -> object:
    sizes = {key: dig(group, key) for key in ("replicas", "minReplicas", "maxReplicas")}
    fields = sizes | more | {"tolerations": dig(group, "template", "spec", "tolerations")}
    return merge(group, {"template": {"metadata": _annotation(fields)}})


def _annotation(fields: Json) -> Json:
    return {"annotations": {UNWATCHED: _as_json(present(fields))}}


@derived
def _as_json(fields: Json) -> str:
    return json.dumps(fields, sort_keys=True)
