"""No port is open to everyone, and no token is off, unless the settings say so."""

import json

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import declare
from tests.support import changed, documents, imported, problems

APPLICATION = {"serve_config": {"applications": [{"import_path": "main:app"}]}}
REQUIRED = {"clusters": {}, "jobs": {"entrypoint": "true"}, "services": APPLICATION}
HEAD = "manifest.spec.headGroupSpec"
SERVE = "manifest.spec.serveService"
RANGES = "spec.loadBalancerSourceRanges"
HEAD_PORTS = ["gcs", "dashboard", "client"]


def stack(section, changes):
    platform = "ec2.clusters" if section == "ec2" else f"kubernetes.{section}"
    cluster = changed(REQUIRED.get(section, {}), changes)
    return changed({"ray_version": "2.61.0"}, {f"{platform}.x": cluster})


def refusals(section, changes):
    return "\n".join(f"{path}: {text}" for path, text in problems(stack(section, changes)).items())


def test_a_public_load_balancer_needs_cidrs_or_allow_public():
    assert "allow_public: [serve]" in refusals("services", {"expose": "public"})


@pytest.mark.parametrize("expose", ["internal", "public"])
@pytest.mark.parametrize("sources", [[], ["sg-01"], ["pl-01", "namespace:web"]], ids=str)
def test_a_load_balancer_with_no_cidr_in_allow_is_refused(expose, sources):
    settings = {"expose": expose, "allow.serve": sources, "allow_public": ["serve"]}
    assert "x.allow.serve: This list has no CIDR" in refusals("services", settings)


def test_an_output_that_is_no_cidr_opens_no_load_balancer():
    def program():
        allow = {"serve": [pulumi.Output.from_input("sg-01")]}
        pulumi_ray.RayService(
            "x", ray_version="2.61.0", expose="public", allow=allow, **APPLICATION
        )

    with pytest.raises(RefusedError, match="has no CIDR"):
        declare(program)


def test_an_internal_load_balancer_and_its_policies_allow_only_private_ranges():
    files = documents(stack("services", {"expose": "internal"}))
    assert "/0" not in json.dumps(files)
    for role in ("head", "workers"):
        rules = files[f"kubernetes/networkpolicy-x-{role}.yaml"]["spec"]["ingress"]
        assert all(rule.get("from") for rule in rules)


@pytest.mark.parametrize(
    ("section", "changes", "ports"),
    [
        ("clusters", {f"{HEAD}.serviceType": "NodePort"}, HEAD_PORTS),
        ("clusters", {f"{HEAD}.serviceType": "LoadBalancer"}, HEAD_PORTS),
        ("clusters", {f"{HEAD}.headService.spec.type": "LoadBalancer"}, HEAD_PORTS),
        ("clusters", {f"{HEAD}.headService.spec.externalIPs": ["192.0.2.1"]}, HEAD_PORTS),
        ("clusters", {f"{HEAD}.enableIngress": True}, ["dashboard"]),
        (
            "jobs",
            {"manifest.spec.rayClusterSpec.headGroupSpec.serviceType": "NodePort"},
            HEAD_PORTS,
        ),
        ("services", {f"{SERVE}.spec.type": "LoadBalancer"}, ["serve"]),
        ("services", {"expose": "internal", f"{SERVE}.{RANGES}": []}, ["serve"]),
        ("services", {"expose": "internal", f"{SERVE}.{RANGES}": None}, ["serve"]),
        ("services", {"expose": "internal", f"{SERVE}.{RANGES}": ["::/0"]}, ["serve"]),
        (
            "services",
            {"expose": "internal", f"{SERVE}.{RANGES}": ["0.0.0.0/1", " 128.0.0.0/1"]},
            ["serve"],
        ),
    ],
    ids=str,
)
def test_an_override_that_limits_no_source_needs_allow_public(section, changes, ports):
    assert f"allow_public: [{', '.join(ports)}]" in refusals(section, changes)
    assert not refusals(section, changes | {"allow_public": ports})


def test_a_load_balancer_with_ranges_of_its_own_is_accepted():
    service = {"type": "LoadBalancer", "loadBalancerSourceRanges": ["10.8.0.0/16"]}
    assert not refusals("clusters", {f"{HEAD}.headService.spec": service})


@pytest.mark.parametrize("ranges", [None, ["0.0.0.0/0"]], ids=str)
def test_import_leaves_it_to_the_user_to_allow_everyone(ranges):
    settings = stack("services", {"expose": "public", "allow.serve": ["192.0.2.0/24"]})
    manifest = documents(settings)["kubernetes/rayservice-x.yaml"] | {"metadata": {"name": "x"}}
    manifest["spec"]["serveService"]["spec"] = {"type": "LoadBalancer"} | (
        {"loadBalancerSourceRanges": ranges} if ranges else {}
    )
    result = imported(manifest)
    assert (result.status, "allow_public" in result.out) == (1, False)
    assert "allow_public: [serve]" in result.err


def in_ray_container(**container):
    return {"pod_template.spec.containers": [{"name": "ray", **container}]}


DISABLED = [{"name": "RAY_AUTH_MODE", "value": "disabled"}]


@pytest.mark.parametrize(
    ("section", "changes"),
    [
        ("ec2", {"ray_version": "2.51.1"}),
        ("ec2", {"setup_commands": ["echo 'export RAY_AUTH_MODE=disabled' >> ~/.ray/env"]}),
        ("ec2", {"head.setup_commands": ["echo unset A RAY_AUTH_MODE >> ~/.ray/env"]}),
        ("ec2", {"setup_commands": ["pip install 'ray[default]==2.51.1'"]}),
        ("ec2", {"setup_commands": ["pip install 'ray<2.52'"]}),
        ("ec2", {"start_params.system-config": '{"AUTH_MODE": "disabled"}'}),
        ("clusters", {"ray_version": "2.51.1"}),
        ("clusters", {"image": "rayproject/ray:2.51.1", "ignore_rules": ["version-mismatch"]}),
        ("clusters", {"secret_env.RAY_AUTH_MODE": {"secret": "a", "key": "b"}}),
        ("clusters", in_ray_container(env=DISABLED)),
        ("clusters", in_ray_container(args=["export RAY_AUTH_MODE=disabled"])),
        ("clusters", {"ray_version": "2.55.0", "manifest.spec.authOptions": None}),
        ("clusters", {"ray_version": "2.55.0", "manifest.spec.authOptions.mode": "disabled"}),
        ("jobs", {"runtime_env.env_vars.RAY_AUTH_MODE": "disabled"}),
        ("jobs", {"manifest.spec.runtimeEnvYAML": "env_vars: {RAY_AUTH_MODE: disabled}"}),
        ("services", {"ray_version": "2.55.0", "manifest.spec.rayClusterConfig.authOptions": None}),
    ],
    ids=str,
)
def test_only_auth_none_turns_the_token_off(section, changes):
    assert "auth: none" in refusals(section, changes)
    assert "auth: none" not in refusals(section, changes | {"auth": "none"})


@pytest.mark.parametrize(("key", "old"), [("version", "1.5.0"), ("values.image.tag", "v1.4.2")])
def test_an_operator_with_no_token_needs_auth_none(key, old):
    settings = changed(stack("clusters", {}), {f"kubernetes.operator.{key}": old})
    assert "auth: none" in str(problems(settings))
    assert not problems(settings | {"auth": "none"})


@pytest.mark.parametrize(
    "changes",
    [
        {"entrypoint": "echo $RAY_AUTH_MODE ${RAY_AUTH_MODE:=token}; RAY_AUTH_MODE=token ray"},
        {"entrypoint": "pip install 'ray[tune]==2.61.0' 'ray>=2.40' 'numpy<2'"},
        {"env.AUTH_MODE": "oauth"},
        in_ray_container(env=[{"name": "RAY_AUTH_MODE", "value": "token"}]),
    ],
    ids=str,
)
def test_what_leaves_the_token_on_is_accepted(changes):
    assert not refusals("jobs", changes)
