"""Another language's inputs make what Python's arguments make, or are refused with their path."""

import json

import pulumi
import pytest

from pulumi_ray import RayEnvironment, VolcanoQueue
from pulumi_ray.provider import schema
from pulumi_ray.provider.errors import with_property_paths
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import declare
from tests.provider.wire import construct, output, received, reference, respelt
from tests.support import COMPLETE, ROOT, container, settings_of

CLUSTER = {"rayVersion": "2.61.0"}


def manifest(inputs):
    declared = declare(lambda: construct("RayCluster", "a", CLUSTER | inputs) and None)
    return declared.one("RayCluster").inputs


def refusal(inputs, kind="RayCluster"):
    inputs = CLUSTER | inputs
    with pytest.raises(RefusedError) as caught:
        declare(lambda: construct(kind, "a", inputs) and None)
    made = []
    token = f"ray:index:{kind}"
    declare(lambda: made.append(with_property_paths(caught.value, token, "a", received(inputs))))
    return made[0]


def reasons(inputs, kind="RayCluster"):
    return {error["property_path"]: error["reason"] for error in refusal(inputs, kind).errors}


@pytest.mark.slow
@pytest.mark.parametrize(
    "file",
    [COMPLETE, ROOT / "stacks/Pulumi.eks.yaml"],
    ids=lambda file: file.name,
)
def test_an_environment_declares_what_it_does_in_python(file):
    def declared(make):
        resources = declare(lambda: make() and None, preview=True).resources
        return {resource.urn: resource.inputs for resource in resources}

    # Sorted, as Pulumi hands a stack file over too.
    settings = json.loads(json.dumps(settings_of(file), sort_keys=True))
    inputs = respelt(settings, schema.inputs_of("ray:index:RayEnvironment"))
    assert "rayVersion" in inputs
    ours = declared(lambda: construct("RayEnvironment", "ray", inputs))
    assert ours == declared(lambda: RayEnvironment("ray", **settings))


def test_a_whole_number_stays_whole_where_no_type_says_so():
    made = manifest({"env": {"PORT": 5432, "LATE": output(8)}, "startParams": {"num-cpus": 0}})
    head = made["spec"]["headGroupSpec"]
    variables = {variable["name"]: variable.get("value") for variable in container(head)["env"]}
    assert (variables["PORT"], variables["LATE"]) == ("5432", "8")
    assert head["rayStartParams"]["num-cpus"] == "0"


@pytest.mark.parametrize("number", [2.5, 2.0**60])
def test_a_number_that_is_not_whole_or_has_lost_digits_is_refused(number):
    assert [*reasons({"workers": {"cpu": {"max": number}}})] == ["workers.cpu.max"]


def test_the_users_own_keys_keep_their_spelling():
    made = manifest({"workers": {"big-cpu": {"max": 1, "env": {"myKey_x": "1"}}}})
    (group,) = made["spec"]["workerGroupSpecs"]
    assert {"name": "myKey_x", "value": "1"} in container(group)["env"]


def test_a_null_in_an_override_removes_the_field():
    def pod(template):
        return manifest({"podTemplate": template})["spec"]["headGroupSpec"]["template"]["spec"]

    assert "securityContext" in pod({})
    assert "securityContext" not in pod({"spec": {"securityContext": None}})


def test_each_misspelt_key_is_refused_with_what_it_means():
    found = reasons({"hostNetwrk": True, "workers": {"cpu": {"node_selector": {}}}})
    assert found == {
        "hostNetwrk": "hostNetwrk is not a known setting. [setting] Did you mean hostNetwork?",
        "workers.cpu.node_selector": (
            "node_selector is not a known setting. [setting] Did you mean nodeSelector?"
        ),
    }


def test_an_error_has_the_path_that_the_program_wrote():
    workers = {"my_gpu": {"instanceType": "c6i.large", "diskGib": -1}}
    assert [*reasons({"workers": workers}, "Ec2RayCluster")] == ["workers.my_gpu.diskGib"]
    assert [*reasons({"files": {"/opt/a.b": "./nowhere"}})] == ['files["/opt/a.b"]']


@pytest.mark.parametrize("given", [output({"gcs": 61379}), output()], ids=["known", "unknown"])
def test_an_output_for_an_object_is_refused(given):
    assert "property ports has a problem: " in refusal({"ports": given}).message


def test_an_output_with_a_bad_value_is_refused_with_its_path():
    message = refusal({"workers": {"cpu": {"serviceAccount": output("No Good")}}}).message
    assert "property workers.cpu.serviceAccount has a problem: " in message


def test_a_secret_is_in_no_error_nor_in_a_detail_whose_value_pulumi_would_print():
    error = refusal({"serviceAccount": output("Hunter 2", secret=True)})
    assert "property serviceAccount has a problem" in error.message
    assert "Hunter" not in error.message
    assert not error.errors


def test_a_link_hands_over_the_component_itself():
    def program():
        queue = VolcanoQueue("small", capability={"cpu": 2})
        urn = "urn:pulumi:stack::ray::ray:index:VolcanoQueue::small"
        inputs = CLUSTER | {"queue": reference(urn), "head": {"cpu": 4}}
        construct("RayCluster", "a", inputs, {urn: queue})

    with pytest.raises(RefusedError, match="small"):
        declare(program)


def test_a_queue_takes_another_as_its_parent():
    def program():
        urn = "urn:pulumi:stack::ray::ray:index:VolcanoQueue::ml"
        ml = VolcanoQueue("ml", volcano={"policy": "capacity"}, deserved={"cpu": 8})
        construct(
            "VolcanoQueue", "a", {"parent": reference(urn), "deserved": {"cpu": 2}}, {urn: ml}
        )

    assert declare(program).one("Queue", "a").inputs["spec"]["parent"] == "ml"


@pytest.mark.parametrize(
    ("key", "token", "fix"),
    [
        ("queue", "ray:index:VolcanoQueue", "Give both components the same one"),
        ("eks", "my:index:Parent$aws:eks/cluster:Cluster", "With `existing`"),
        ("namespace", "kubernetes:core/v1:Namespace", "Pass one of its outputs"),
    ],
)
def test_any_other_resource_is_refused(key, token, fix):
    assert fix in reasons({key: reference(f"urn:pulumi:stack::ray::{token}::b")})[key]


def test_the_outputs_are_those_of_the_schema():
    def program():
        _, result = construct("RayCluster", "a", CLUSTER | {"ports": {"client": 61001}})
        return pulumi.Output.from_input(result.state)

    outputs = declare(program).returned
    assert outputs["clientAddress"] == "ray://a-head-svc.default.svc:61001"
    assert outputs["connection"]["dashboard_port"] == 8265  # as `pulumi-ray connect` reads it
