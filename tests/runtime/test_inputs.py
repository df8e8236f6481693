"""An Output behaves as its plain value: for every field that takes one, both ways."""

import inspect
import json

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.core.data import dig, without_nulls
from pulumi_ray.core.placeholders import Unknown
from pulumi_ray.ec2.network.settings import SecurityGroupsSpec
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.runtime.inputs import unknowns_in
from pulumi_ray.settings.parse import nested, parse
from tests.mocks import UNKNOWN, declare, unknown
from tests.support import ROOT, container
from tools.models import models, python_type

TEXTS = {"NUMBER": 5432, "SWITCH": True, "TEXT": "it's $(HOME) `x`\n"}
SECRET_KEY = {"secret": "keys", "key": "one"}
NODE = {
    "container": {
        "image": "123456789012.dkr.ecr.eu-west-1.amazonaws.com/train:1",
        "pull_secret": {"secrets_manager": "hub", "key": "login"},
    },
    "secret_env": {"KEY": {"ssm": "/ml/key"}},
    "env": TEXTS,
    "start_params": {"disable-usage-stats": True, "include-log-monitor": False},
    "image": "ami-0123",
    "pip": ["torch==2.9.0"],
    "setup_commands": ["echo '$HOME'"],
    "security_group_ids": ["sg-01", "sg-02"],
}
PODS = {
    "env": TEXTS,
    "start_params": {"num-cpus": 2, "disable-usage-stats": True},
    "image": "example/ray:1",
    "secret_env": {"KEY": SECRET_KEY},
    "volumes": {"data": {"mount_path": "/d", "sub_path": "a", "source": {"emptyDir": {}}}},
    "pod_annotations": {"example.com/note": "text"},
    "node_selector": {"spot": True, "generation": 5},
    "tolerations": [{"key": "gpu", "effect": "NoExecute", "tolerationSeconds": 60}],
    "service_account": "runner",
    "priority_class": "high",
    "pull_secrets": ["registry"],
    "pod_template": {
        "metadata": {"labels": {"own": "label"}},
        "spec": {"terminationGracePeriodSeconds": 5, "overhead": {"cpu": 0.5}},
    },
}
WORKLOAD = {
    "namespace": "team",
    "queue": "research",
    "token_secret": "token",
    "iam": {"policy_arns": ["arn:aws:iam::aws:policy/Own"], "s3_write": ["s3://runs"]},
    "pod_monitor": {},
    "manifest": {"metadata": {"annotations": {"own": "note"}}},
    "redis": {"address": "redis:6379", "password": SECRET_KEY, "storage_namespace": "keys"},
}
CODE = {"working_dir": str(ROOT / "stacks/app"), "files": {"/opt/app": str(ROOT / "stacks/app")}}
EVERYTHING = {
    "ray_version": "2.61.0",
    "tags": {"team": "ml", "centre": 4711, "owner": "no label as it has spaces"},
    "roles": {"permissions_boundary": "arn:aws:iam::123456789012:policy/boundary"},
    "allow": {"dashboard": ["10.8.0.0/16"]},
    "env": TEXTS,
    "network": {"tags": {"a": "b"}, "existing": {"vpc_id": "vpc-01", "subnet_ids": ["subnet-01"]}},
    "ec2": {
        "clusters": {
            "train": {
                **NODE,
                "head": {
                    "node_config": {"CpuOptions": {"CoreCount": 2}},
                    "subnet_ids": ["subnet-2"],
                },
                "workers": {
                    "gpu": {
                        **NODE,
                        "instance_type": "p4d.24xlarge",
                        "efa": True,
                        "capacity_reservation": "cr-01",
                        "start_params": {"verbose": True},
                        "node_config": {"MetadataOptions": {"HttpPutResponseHopLimit": 2}},
                    },
                    "cpu": {"instance_type": "c6i.large", "node_config": {"MetadataOptions": None}},
                },
                "iam": {
                    "policy_arns": ["arn:aws:iam::aws:policy/ReadOnlyAccess"],
                    "s3_read": ["s3://data/train"],
                    "s3_write": ["s3://runs"],
                    "head_profile": "heads",
                    "worker_profile": "workers",
                },
                "volumes": {"shared": {"efs": "fs-01", "mount_path": "/mnt/shared"}},
                "token_parameter": "/ray/token",
                "cluster_config": {"upscaling_speed": 2},
            }
        }
    },
    "kubernetes": {
        "eks": {"existing": "prod"},
        "context": "prod",
        "kubeconfig": "current-context: prod",
        "namespace": "team",
        "create_namespaces": False,
        "operator": {"repository": "oci://mirror.invalid", "values": {"batchScheduler": {"a": 1}}},
        "volcano": {"policy": "capacity", "values": {"custom": {"scheduler_replicas": 2}}},
        "queues": {
            "all": {},
            "research": {"parent": "all", "tags": {"a": "b"}, "manifest": {"spec": {"weight": 2}}},
        },
        "clusters": {
            "shared": {
                **WORKLOAD,
                **PODS,
                "workers": {"small": PODS | {"instance_types": ["m6i.2xlarge"]}},
            }
        },
        "jobs": {
            "nightly": {"entrypoint": "echo $(id)", "runtime_env": {"env_vars": {"A": "1"}}},
            "timed": {"entrypoint": "true", "schedule": "0 2 * * *", "time_zone": "UTC", **CODE},
        },
        "services": {
            "ranker": {
                "serve_config": {"applications": [{"import_path": "main:app"}]},
                "expose": "internal",
                "domain": {"name": "ranker.example.com", "zone": "example.com"},
                **CODE,
                "allow": {"serve": ["10.9.0.0/16"]},
            }
        },
    },
}
# A new cluster takes no `context` or `kubeconfig`, so it has a test of its own.
NEW_EKS = {
    "version": "1.34",
    "api_access": ["203.0.113.0/24"],
    "admins": ["arn:aws:iam::123456789012:role/platform"],
    "tags": {"team": "ml"},
    "node_pools": {"gpu": {"manifest": {"spec": {"weight": 20}}}},
}
GROUPS = {"vpc_id": "vpc-01"}


def origin(model, key):
    """A field, by the model that declares it."""
    owner = next(base for base in model.__mro__ if key in inspect.get_annotations(base))
    return f"{owner.__name__}.{key}"


def inputs_in(model, settings, path=()):
    """The field, path and type of each setting that takes an Input, or is raw."""
    for key, value in settings.items():
        child, several = nested(model).get(key, (None, False))
        if several:
            for name, item in value.items():
                yield from inputs_in(child, item, (*path, key, name))
        elif child:
            yield from inputs_in(child, value, (*path, key))
        elif takes_input(kind := python_type(model.model_fields[key])):
            yield origin(model, key), (*path, key), kind


def takes_input(kind):
    return "Input" in kind or "Any" in kind


NAMED_BY_VALUE = (
    *("SecurityGroupIngressRule", "RolePolicyAttachment", "PodIdentityAssociation"),
    *("AccessEntry", "AccessPolicyAssociation"),
)
SPARE = ("ServiceAccount", "ray-shared")
FIELDS = list(inputs_in(EnvironmentSpec, EVERYTHING))


def from_another_stack(value):
    """Pulumi carries every number as a float."""
    return pulumi.Output.from_input(json.loads(json.dumps(value), parse_int=float))


def wrapped(value, kind, whole, wrap):
    """Each part that may be an Output. A list that may be one is wrapped whole, or item by item."""
    if kind.startswith("Input[") and (whole or not isinstance(value, list)):
        return wrap(value)
    if kind == "Any" and (not isinstance(value, dict) or not value):
        return wrap(value)
    inner = "Any" if kind == "Any" else kind.removeprefix("Input[").partition("[")[2][:-1]
    if isinstance(value, list):
        return [wrapped(item, inner, whole, wrap) for item in value]
    inner = inner.removeprefix("str, ")
    return {key: wrapped(item, inner, whole, wrap) for key, item in value.items()}


def with_outputs(whole, wrap=from_another_stack):
    settings = json.loads(json.dumps(EVERYTHING))
    for _, (*steps, key), kind in FIELDS:
        holder = dig(settings, *steps)
        holder[key] = wrapped(holder[key], kind, whole, wrap)
    return settings


def deployed(settings):
    """What the providers are asked for. An Output cannot be part of a rule's name."""
    declared = declare(lambda: pulumi_ray.RayEnvironment("ray", **settings()).outputs)
    assert not [warning for warning in declared.warnings if "Output" in warning]
    by_name = {}
    for resource in declared.resources:
        # An account that is an Output may turn out to be none, so a spare one is made.
        if not resource.type.startswith("ray:") and (resource.kind, resource.name) != SPARE:
            inputs = without_nulls(resource.inputs)
            name = resource.name
            if resource.kind in NAMED_BY_VALUE:
                inputs.pop("description", None)
                name = json.dumps(inputs, sort_keys=True)
            by_name[resource.kind, name] = inputs
    return by_name, declared.returned


def test_these_tests_have_every_field_that_takes_an_input():
    fields = [*FIELDS, *inputs_in(SecurityGroupsSpec, GROUPS), *inputs_in(EksSpec, NEW_EKS)]
    assert {field for field, _, _ in fields} == {
        origin(model, key)
        for model in models()
        for key, field in model.model_fields.items()
        if takes_input(python_type(field))
    }


@pytest.fixture(scope="module")
def plain():
    return deployed(lambda: EVERYTHING)


@pytest.mark.slow
@pytest.mark.parametrize("whole", [False, True], ids=["items", "whole lists"])
def test_outputs_deploy_what_plain_values_do(plain, whole):
    resources, outputs = deployed(lambda: with_outputs(whole))
    assert resources.keys() == plain[0].keys()
    for key, inputs in resources.items():
        assert inputs == plain[0][key], key
    assert outputs == plain[1]


def test_numbers_switches_and_tags_are_spelt_as_typed(plain):
    cluster = plain[0]["RayCluster", "ray-shared"]
    env = {
        variable["name"]: variable.get("value")
        for variable in container(cluster["spec"]["headGroupSpec"])["env"]
    }
    assert (env["NUMBER"], env["SWITCH"]) == ("5432", "true")
    assert cluster["metadata"]["labels"]["centre"] == "4711"
    assert "owner" not in cluster["metadata"]["labels"]


def test_a_vpc_for_security_groups_alone():
    def groups(wrap):
        return declare(lambda: pulumi_ray.RaySecurityGroups("a", vpc_id=wrap("vpc-01")).urn).custom

    assert groups(from_another_stack) == groups(str)


def test_a_new_eks_cluster():
    def environment(wrap):
        settings = json.loads(json.dumps(NEW_EKS))
        for _, (*steps, key), kind in inputs_in(EksSpec, NEW_EKS):
            dig(settings, *steps)[key] = wrapped(dig(settings, *steps, key), kind, False, wrap)
        return {"ray_version": "2.61.0", "kubernetes": {"eks": settings}}

    assert deployed(lambda: environment(from_another_stack)) == deployed(
        lambda: environment(lambda value: value)
    )


def test_a_first_preview_needs_none_of_the_outputs():
    def program():
        pulumi_ray.RayEnvironment("ray", **with_outputs(False, lambda _: unknown()))

    declared = declare(program, preview=True)
    head = declared.one("RayCluster").inputs["spec"]["headGroupSpec"]
    assert container(head)["image"] == UNKNOWN
    assert container(head)["resources"]["limits"]["cpu"] == "1"
    assert "<" not in json.dumps(declared.one("RayCluster").inputs)


@pytest.mark.parametrize(("path", "kind"), [field[1:] for field in FIELDS], ids=str)
def test_a_bad_value_is_refused_both_ways(path, kind):
    def parsed(wrap):
        value = wrapped(dig(EVERYTHING, *path), kind, True, wrap)
        settings = json.loads(json.dumps(EVERYTHING))
        dig(settings, *path[:-1])[path[-1]] = value
        return parse(EnvironmentSpec, settings)

    assert parsed(lambda _: "\0")[1]
    spec, problems = parsed(lambda _: Unknown("it"))
    assert not problems
    placeholders = list(unknowns_in(spec))
    assert placeholders
    for placeholder in placeholders:
        with pytest.raises(ValueError):  # noqa: PT011
            placeholder.parse("\0")
