"""Outputs that are wrong or secret, or that stand for a whole mapping."""

import json

import pulumi
import pulumi_kubernetes as k8s
import pytest

import pulumi_ray
from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import Unknown, concat, placeholder
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import Declared, declare
from tests.runtime.test_inputs import from_another_stack
from tests.support import changed, container


def cluster(**settings):
    return pulumi_ray.RayCluster("c", ray_version="2.61.0", **settings)


def ec2(**settings):
    network = {"existing": {"subnet_ids": ["subnet-01"]}}
    return pulumi_ray.Ec2RayCluster("c", ray_version="2.61.0", network=network, **settings)


@pytest.mark.parametrize(
    ("component", "path", "value", "words", "withheld"),
    [
        (cluster, "env.PORT", None, "env.PORT: This is an Output with no value", "RayCluster"),
        (cluster, "image", None, "image: This is an Output with no value", "RayCluster"),
        (cluster, "tags.a", "x" * 257, "tags.a: The value is too long", "RayCluster"),
        (cluster, "start_params.num-cpus", "many", "not a whole number", "RayCluster"),
        (cluster, "head.image", "rayproject/ray:2.44.0-py313", "no Ray 2.44", "RayCluster"),
        (cluster, "manifest.metadata", {}, "must be known at preview", "RayCluster"),
        (cluster, "manifest.metadata.name", "a", "must be known at preview", "RayCluster"),
        (ec2, "security_group_ids", "sg-01", "The value 'sg-01' is not a list", "Instance"),
        (ec2, "head.subnet_ids", [], "an empty list", "Instance"),
        (ec2, "start_params.log-style", "loud", "not a known style", "Instance"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_output_is_refused_before_it_is_deployed(component, path, value, words, withheld):
    declared = Declared()

    def program():
        component(**changed({}, {path: from_another_stack(value)}))

    with pytest.raises(RefusedError, match=words):
        declare(program, declared=declared)
    assert not declared.all(withheld)


@pytest.mark.parametrize(("component", "rule"), [(cluster, "NetworkPolicy"), (ec2, "Instance")])
def test_outputs_that_add_up_to_everyone_open_nothing(component, rule):
    declared = Declared()

    def program():
        component(allow={"client": [*map(from_another_stack, ("0.0.0.0/1", "128.0.0.0/1"))]})

    with pytest.raises(RefusedError, match="opens the client port to everyone"):
        declare(program, declared=declared)
    assert not declared.all(rule)
    assert ".0.0.0/1" not in json.dumps(declared.custom)


@pytest.mark.parametrize(
    ("program", "place"),
    [
        (
            lambda wrap: cluster(pod_template={"spec": {"securityContext": wrap({"fsGroup": 1})}}),
            "securityContext.runAsNonRoot",
        ),
        (
            lambda wrap: ec2(
                workers={
                    "a": {
                        "instance_type": "c6i.large",
                        "node_config": {"MetadataOptions": wrap({})},
                    }
                }
            ),
            "a.MetadataOptions.HttpTokens",
        ),
        (
            lambda wrap: pulumi_ray.Volcano("v", values={"basic": wrap({"image_registry": "own"})}),
            "certificate.template.spec.containers[0].image",
        ),
    ],
    ids=["pod_template", "node_config", "values"],
)
def test_a_whole_mapping_in_an_override_is_not_merged_and_the_preview_says_so(program, place):
    (warning,) = declare(lambda: program(from_another_stack).urn).warnings
    assert "differs from that of a plain value" in warning
    assert place in warning


def test_the_warning_about_an_unmerged_output_can_be_switched_off():
    def program():
        template = {"spec": {"securityContext": from_another_stack({"fsGroup": 1})}}
        return cluster(pod_template=template, ignore_rules=["output-in-override"]).urn

    assert declare(program).warnings == []


@pytest.mark.parametrize("path", ["", ".metadata", ".metadata.annotations", ".metadata.name"])
def test_any_part_of_a_load_balancer_may_be_an_output(path):
    balancer = {"metadata": {"name": "own", "annotations": {"a": "b"}}}

    def program():
        part = from_another_stack(dig(balancer, *path.split(".")[1:]))
        return pulumi_ray.RayService(
            "s",
            ray_version="2.61.0",
            serve_config={"applications": [{"import_path": "main:app"}]},
            expose="internal",
            **changed({}, {f"manifest.spec.serveService{path}": part}),
        ).urn

    metadata = declare(program).one("RayService").inputs["spec"]["serveService"]["metadata"]
    assert metadata.get("name") == "own" or metadata["annotations"] == {"a": "b"}


def test_an_output_may_hold_one_of_the_providers_own_types():
    def program():
        claim = k8s.core.v1.PersistentVolumeClaimVolumeSourceArgs(claim_name="data")
        source = {"persistentVolumeClaim": pulumi.Output.from_input(claim)}
        return cluster(volumes={"d": {"mount_path": "/d", "source": source}}).urn

    pod = declare(program).one("RayCluster").inputs["spec"]["headGroupSpec"]["template"]["spec"]
    assert pod["volumes"] == [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]


def test_outputs_that_a_provider_takes_as_they_are_still_pass():
    kubeconfig = {"current-context": "eks"}

    def program():
        settings = {"kubeconfig": kubeconfig, "service_account": None, "env.RATE": 0.001}
        component = cluster(**changed({}, {k: from_another_stack(v) for k, v in settings.items()}))
        return component.dashboard_command

    declared = declare(program)
    assert declared.returned.startswith("kubectl --context eks ")
    head = declared.one("RayCluster").inputs["spec"]["headGroupSpec"]
    assert head["template"]["spec"].get("serviceAccountName") is None
    assert {"name": "RATE", "value": "0.001"} in container(head)["env"]


@pytest.mark.parametrize(
    "use", [lambda p: f"{p}.svc", lambda p: p + ".svc", lambda p: "x." + p, str, "%s".__mod__]
)
def test_text_made_from_a_placeholder_is_an_error(use):
    namespace = placeholder(Unknown("namespace"))
    with pytest.raises(TypeError, match="'<namespace>' is a placeholder"):
        use(namespace)
    assert concat(namespace, ".svc") == "<namespace>.svc"
