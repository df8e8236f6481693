"""What the API server refuses by the CRDs of KubeRay and Volcano."""

from collections.abc import Iterator

from packaging.version import Version

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import Misfit, misfits
from pulumi_ray.formats.custom_resource import CustomResource
from pulumi_ray.formats.invalid_values import invalid_values
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream import crd_versions, versions
from pulumi_ray.upstream.crds import LIST_KEYS
from pulumi_ray.upstream.names import DNS_LABEL_TEXT

_MAY_HOLD_CREDENTIALS = ("env", "value", "valueFrom", "redisPassword", "redis-password")
_DEFAULT_KEYS = {"protocol": "TCP"}


def described(misfit: Misfit, root: Located) -> str:
    """The misfit's message, with a variable's name in place of what may be a credential."""
    field = next((step for step in reversed(misfit.path) if isinstance(step, str)), "")
    if not misfit.wanted or field not in _MAY_HOLD_CREDENTIALS or "tolerations" in misfit.path:
        return misfit.message
    name = root.at(*misfit.path[:-1], "name").text if field == "value" else ""
    return f"{f'the value of {name} ' if name else ''}must be {misfit.wanted}"


@rule("field-unknown", CustomResource)
def field_unknown(resource: CustomResource) -> Iterator[Problem]:
    """Each field is one that the CRD has in that place. kubectl refuses any other, and Helm drops
    it. Pulumi drops it from a new object, and fails on it in an update. For a KubeRay that is newer
    than those known here, it is a warning."""
    report = warning if Version(resource.kuberay) >= Version(versions.KUBERAY.below) else error
    for misfit in resource.misfits:
        if misfit.kind == "unknown":
            yield report(misfit.path, f"{misfit.message}, so it is refused or dropped.", misfit.fix)


@rule("field-invalid", CustomResource)
def field_invalid(resource: CustomResource) -> Iterator[Problem]:
    """Each value has the type, and is within the choices and bounds, that the CRD gives it.
    Required fields are there, lists such as `env` and `volumes` name nothing twice, and the
    object's own labels, annotations and namespace are valid."""
    metadata = resource.root.at("metadata")
    of_metadata = list(invalid_values(resource.instances_in(metadata)))
    if (namespace := metadata.at("namespace")).text:
        of_metadata += misfits(namespace.value, DNS_LABEL_TEXT, namespace.path)
    by_place = {each.path: each for each in of_metadata}
    by_place |= {each.path: each for each in resource.misfits if each.kind != "unknown"}
    for misfit in by_place.values():
        yield error(misfit.path, f"{described(misfit, resource.root)}.", misfit.fix)
    for record, part in resource.instances:
        for field, keys in LIST_KEYS.get(record.name, {}).items():
            if field in part.value:
                yield from _repeats(part.at(field), keys.split())
        if record.name == "DeletionStrategy" and (rules := part.at("deletionRules")).value == []:
            yield error(rules.path, "is an empty list.", "Add a rule, or remove it.")


def _repeats(holder: Located, keys: list[str]) -> Iterator[Problem]:
    seen = set()
    for item in holder.items:
        values = tuple(item.at(key).text or _DEFAULT_KEYS.get(key, "") for key in keys)
        if all(values) and values in seen:
            same = listed(f"{key} {value}" for key, value in zip(keys, values, strict=True))
            message = f"{holder.path[-1]} has the {same} twice, which the API server refuses."
            yield error(item.at(keys[0]).path, message, "Keep one of the two, or change one.")
        seen.add(values)


@rule("operator-feature", CustomResource)
def field_of_version(resource: CustomResource) -> Iterator[Problem]:
    """The operator's version has each field that is used, and gets each that it requires."""
    operator = f"KubeRay {resource.kuberay}{' in v1alpha1' if resource.is_alpha else ''}"
    lacking = crd_versions.lacking(resource.kuberay, resource.is_alpha)
    demanded = crd_versions.demanded(resource.kuberay, resource.is_alpha)
    for record, part in resource.instances:
        for field, fix in lacking.get(record.name, {}).items():
            if part.at(field):
                message = f"{operator} does not have this field, so {field} is refused or dropped."
                yield error(part.at(field).path, message, fix)
        for field, fix in demanded.get(record.name, {}).items():
            if not part.at(field):
                yield error(part.at(field).path, f"{operator} requires {field}.", fix)
