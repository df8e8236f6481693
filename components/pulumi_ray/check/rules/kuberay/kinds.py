"""A rule for objects that are meant for KubeRay or Volcano, and that no other rule would see."""

import re
import unicodedata
from collections.abc import Iterator

from pulumi_ray.check.registry import error, rule, warning
from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.documents.manifest import Manifest
from pulumi_ray.upstream import kinds, volcano
from pulumi_ray.upstream.kinds import KINDS

_KINDS = {kinds.GROUP: (*KINDS, *kinds.OTHER_KINDS), volcano.GROUP: ("Queue", "PodGroup")}


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", unicodedata.normalize("NFKC", text).lower())


@rule("kind-unknown", Manifest)
def kind_unknown(manifest: Manifest) -> Iterator[Problem]:
    """An object in KubeRay's or Volcano's API group has one of that group's kinds."""
    group, kind = manifest.root.at("apiVersion").text.partition("/")[0], manifest.root.at("kind")
    if (known := _KINDS.get(group)) and kind.text not in known:
        # Any other name may be a kind from a later release.
        mistyped = _letters(kind.text) in ("", *map(_letters, known))
        yield (error if mistyped else warning)(
            kind.path,
            f"{kind.text!r} is no known kind of {group}, so the object was not judged.",
            suggestion(_letters(kind.text), known, f"Use {listed(known, 'or')}."),
        )
