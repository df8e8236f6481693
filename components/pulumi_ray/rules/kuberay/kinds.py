"""A rule for objects that are meant for KubeRay or Volcano, and that no other rule would see."""

import re
import unicodedata
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.manifest import Manifest
from pulumi_ray.upstream import kinds, volcano
from pulumi_ray.upstream.crd_versions import ALPHA_VERSION
from pulumi_ray.upstream.kinds import KINDS

_KINDS = {kinds.GROUP: tuple(KINDS), volcano.GROUP: ("Queue", "PodGroup")}
# The first of each is the one to use.
_API_VERSIONS = {
    **dict.fromkeys(KINDS, (kinds.API_VERSION, f"{kinds.GROUP}/{ALPHA_VERSION}")),
    kinds.CRON_JOB.name: (kinds.API_VERSION,),
    "Queue": (volcano.API_VERSION,),
}


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", unicodedata.normalize("NFKC", text).lower())


@rule("kind-unknown", Manifest)
def kind_unknown(manifest: Manifest) -> Iterator[Problem]:
    """An object in KubeRay's or Volcano's API group has one of that group's kinds, and one of their
    kinds has an `apiVersion` that serves it."""
    version, kind = manifest.root.at("apiVersion"), manifest.root.at("kind")
    group, served = version.text.partition("/")[0], _API_VERSIONS.get(kind.text, ())
    if (known := _KINDS.get(group)) and kind.text not in known:
        # Any other name may be a kind from a later release.
        mistyped = _letters(kind.text) in ("", *map(_letters, known))
        yield (error if mistyped else warning)(
            kind.path,
            f"{kind.text!r} is no known kind of {group}, so the object was not judged.",
            suggestion(_letters(kind.text), known, f"Use {listed(known, 'or')}."),
        )
    elif served and version.text not in served and not _is_another_products(kind.text, group):
        message = f"there is no {kind.text} in the apiVersion {version.text!r}."
        # A platform team may have a kind of the same name in a group of its own.
        may_be_own = "." in group and not re.search(r"ray|volcano|k8s", group)
        yield (warning if may_be_own else error)(
            version.path, message, f"Use apiVersion: {served[0]}."
        )


def _is_another_products(kind: str, group: str) -> bool:
    """Many products have a Queue, and the group of each has a dot."""
    return kind == "Queue" and "." in group and "volcano" not in group
