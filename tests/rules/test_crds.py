"""The tables of KubeRay's and Volcano's fields, held against their CRDs."""

import pytest
import yaml
from jsonschema import Draft4Validator

from pulumi_ray.core.shapes import ANYTHING, Leaf, ListOf, MapOf, loaded
from pulumi_ray.upstream import crd_versions
from pulumi_ray.upstream.crds import LIST_KEYS, OBJECTS

pytestmark = pytest.mark.slow

CRDS = [
    *(
        f"kuberay-{version}/crds/ray.io_ray{kind}s.yaml"
        for version in ("1.5.2", "1.7.0")
        for kind in ("cluster", "job", "service")
    ),
    "kuberay-1.7.0/ray.io_raycronjobs.yaml",
    "volcano-1.15.1/crds/scheduling.volcano.sh_queues.yaml",
]
# Every rule in a CRD's own language that bears on a new object, by the start of its message.
# `job-deletion` has the last four.
CEL = (
    "the managedBy field value must be",
    "legacy policies (onSuccess/onFailure) and deletionRules cannot",
    "deletionStrategy requires either BOTH",
    "JobStatus and JobDeploymentStatus cannot",
    "the deletion condition requires either",
)
SAMPLES = ["text", "Two words", "500m", "", True, 0.5, -1, 0, 1, 65536, 2**31, [], {}]


def takes(schema, value):
    """Whether a CRD's schema for a single value accepts this one."""
    too_large = schema.get("format") == "int32" and value == 2**31
    if schema.get("x-kubernetes-int-or-string") and "pattern" not in schema:
        too_large = value == 2**31  # it passes, and then the operator cannot read the object
    rules = [validation["rule"] for validation in schema.get("x-kubernetes-validations", [])]
    listed = all(repr(value) in rule for rule in rules if rule.startswith("self in"))
    return Draft4Validator(schema).is_valid(value) and listed and not too_large


def differences(shape, schema, version, where):
    shape = loaded(shape)
    for validation in schema.get("x-kubernetes-validations", []):
        if "oldSelf" not in validation["rule"] and not validation["message"].startswith(CEL):
            yield f"{where}: a new rule, {validation['rule']}"
    if isinstance(shape, Leaf):
        if set(schema.get("enum", shape.choices)) != set(shape.choices):
            yield f"{where}: the choices are {schema['enum']}"
        for value in SAMPLES if shape is not ANYTHING else ():
            if shape.accepts(value) != takes(schema, value):
                yield f"{where}: {value!r}"
    elif isinstance(shape, ListOf):
        yield from differences(shape.item, schema["items"], version, where)
    elif isinstance(shape, MapOf):
        yield from differences(shape.item, schema["additionalProperties"], version, where)
    else:
        yield from record_differences(shape, schema, version)


def record_differences(record, schema, version):
    name, theirs = getattr(record, "name", "a record"), schema.get("properties", {})
    ours = record.fields.keys() - crd_versions.absent_fields(version).get(name, {})
    required = {*record.required, *crd_versions.required_fields(version).get(name, {})}
    # The API server fills in a default before it looks for what is required.
    needed = {field for field in schema.get("required", []) if "default" not in theirs[field]}
    yield from (f"{name}.{field}: only one side has it" for field in ours ^ theirs.keys())
    yield from (f"{name}.{field}: required is {field in needed}" for field in required ^ needed)
    for field in ours & theirs.keys():
        keys = " ".join(theirs[field].get("x-kubernetes-list-map-keys", []))
        if keys != LIST_KEYS.get(name, {}).get(field, ""):
            yield f"{name}.{field}: the keys are {keys!r}"
        if field != "status":  # the API server keeps none that it is sent
            yield from differences(record.fields[field], theirs[field], version, f"{name}.{field}")


@pytest.mark.parametrize("file", CRDS)
def test_the_tables_say_what_the_crd_says(file, upstream):
    crd = yaml.load((upstream / file).read_text(), yaml.CSafeLoader)["spec"]
    kuberay = file.split("/")[0].removeprefix("kuberay-") if "kuberay" in file else "1.7.0"
    shape = OBJECTS[crd["group"], crd["names"]["kind"]].fields["spec"]
    (stored,) = (version for version in crd["versions"] if version["storage"])
    schema = stored["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert sorted(set(differences(shape, schema, kuberay, "spec"))) == []
