"""Rules for the kinds and fields that the CRDs of KubeRay and Volcano define."""

import re
import unicodedata
from collections.abc import Iterator

from packaging.version import Version

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import Violation, violations
from pulumi_ray.formats.custom_resource import CustomResource
from pulumi_ray.formats.invalid_values import invalid_values
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Manifest
from pulumi_ray.upstream import crd_versions, kinds, versions, volcano
from pulumi_ray.upstream.crds import LIST_KEYS
from pulumi_ray.upstream.names import DNS_LABEL_TEXT

_KINDS = {kinds.GROUP: tuple(kinds.KINDS), volcano.GROUP: ("Queue", "PodGroup")}
# The first of each is the one to use.
_API_VERSIONS = {
    **dict.fromkeys(kinds.KINDS, (kinds.API_VERSION, kinds.ALPHA_API_VERSION)),
    kinds.CRON_JOB.name: (kinds.API_VERSION,),
    "Queue": (volcano.API_VERSION,),
}
_MAY_HOLD_CREDENTIALS = ("env", "value", "valueFrom", "redisPassword", "redis-password")
_DEFAULT_KEYS = {"protocol": "TCP"}


def redacted_message(violation: Violation, root: Located) -> str:
    """Returns the message, with a variable's name in place of what may be a credential."""
    field = next((step for step in reversed(violation.path) if isinstance(step, str)), "")
    if (
        not violation.wanted
        or field not in _MAY_HOLD_CREDENTIALS
        or "tolerations" in violation.path
    ):
        return violation.message
    name = root.at(*violation.path[:-1], "name").text if field == "value" else ""
    return f"The value{f' of {name}' if name else ''} must be {violation.wanted}"


def embedded_yaml_problems(field: Located) -> Iterator[Problem]:
    """Validates a field whose text must be a YAML mapping."""
    try:
        if not isinstance(field.parsed().value, dict | None):
            message = f"{field.path[-1]} is not a YAML mapping."
            yield error(field.path, message, "Write it as `key: value` lines.")
    except yaml_reader.YamlError as cause:
        report = warning if isinstance(cause, yaml_reader.DuplicateKeyError) else error
        yield report(field.path, f"On line {cause.line} of this text: {cause.message}", cause.fix)


@rule("kind-unknown", Manifest)
def unknown_kind(manifest: Manifest) -> Iterator[Problem]:
    """An object in KubeRay's or Volcano's API group has one of that group's kinds, and one of their
    kinds has an `apiVersion` that serves it."""
    version, kind = manifest.root.at("apiVersion"), manifest.root.at("kind")
    group, served = version.text.partition("/")[0], _API_VERSIONS.get(kind.text, ())
    # Many products have a Queue, and the group of each has a dot.
    is_foreign_queue = kind.text == "Queue" and "." in group and "volcano" not in group
    if (known := _KINDS.get(group)) and kind.text not in known:
        # Any other name may be a kind from a later release.
        is_misspelt = _letters(kind.text) in ("", *map(_letters, known))
        yield (error if is_misspelt else warning)(
            kind.path,
            f"{kind.text!r} is not a known kind of {group}, so the object was not checked.",
            suggestion(_letters(kind.text), known, f"Use {listed(known, 'or')}."),
        )
    elif served and version.text not in served and not is_foreign_queue:
        # A platform team may have a kind of the same name in a group of its own.
        may_be_own = "." in group and not re.search(r"ray|volcano|k8s", group)
        yield (warning if may_be_own else error)(
            version.path,
            f"There is no {kind.text} in the apiVersion {version.text!r}.",
            f"Use apiVersion: {served[0]}.",
        )


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", unicodedata.normalize("NFKC", text).lower())


@rule("field-unknown", CustomResource)
def unknown_field(resource: CustomResource) -> Iterator[Problem]:
    """Each field is one that the CRD has in that place. kubectl refuses any other, and Helm drops
    it. Pulumi drops it from a new object, and fails on it in an update. For a KubeRay that is newer
    than those known here, it is a warning."""
    report = warning if Version(resource.kuberay) >= Version(versions.KUBERAY.below) else error
    for violation in resource.violations:
        if violation.kind == "unknown":
            yield report(
                violation.path, f"{violation.message}, so it is refused or dropped.", violation.fix
            )


@rule("field-invalid", CustomResource)
def invalid_field(resource: CustomResource) -> Iterator[Problem]:
    """Each value has the type, and is within the choices and bounds, that the CRD gives it.
    Required fields are there, lists such as `env` and `volumes` name nothing twice, and the
    object's own labels, annotations and namespace are valid."""
    metadata = resource.root.at("metadata")
    invalid = list(invalid_values(resource.instances_in(metadata)))
    if (namespace := metadata.at("namespace")).text:
        invalid += violations(namespace.value, DNS_LABEL_TEXT, namespace.path)
    invalid += (violation for violation in resource.violations if violation.kind != "unknown")
    for violation in {violation.path: violation for violation in invalid}.values():
        yield error(violation.path, f"{redacted_message(violation, resource.root)}.", violation.fix)
    for record, mapping in resource.instances:
        for field, keys in LIST_KEYS.get(record.name, {}).items():
            if field in mapping.value:
                yield from _duplicate_items(mapping.at(field), keys.split())
        if record.name == "DeletionStrategy" and (rules := mapping.at("deletionRules")).value == []:
            yield error(rules.path, "deletionRules is an empty list.", "Add a rule, or remove it.")


def _duplicate_items(field: Located, keys: list[str]) -> Iterator[Problem]:
    seen = set()
    for item in field.items:
        values = tuple(item.at(key).text or _DEFAULT_KEYS.get(key, "") for key in keys)
        if all(values) and values in seen:
            same = listed(f"{key} {value}" for key, value in zip(keys, values, strict=True))
            message = f"{field.path[-1]} has the {same} twice, which the API server refuses."
            yield error(item.at(keys[0]).path, message, "Keep one of the two, or change one.")
        seen.add(values)


@rule("operator-feature", CustomResource)
def fields_of_version(resource: CustomResource) -> Iterator[Problem]:
    """The operator's version has each field that is used, and gets each that it requires."""
    operator = f"KubeRay {resource.kuberay}"
    absent = crd_versions.absent_fields(resource.kuberay)
    required = crd_versions.required_fields(resource.kuberay)
    for record, mapping in resource.instances:
        for field, fix in absent.get(record.name, {}).items():
            if mapping.at(field):
                message = f"{operator} does not have this field, so {field} is refused or dropped."
                yield error(mapping.at(field).path, message, fix)
        for field, fix in required.get(record.name, {}).items():
            if not mapping.at(field):
                yield error(mapping.at(field).path, f"{operator} requires {field}.", fix)
