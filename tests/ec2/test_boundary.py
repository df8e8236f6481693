"""`roles.permissions_boundary` is on every role that a component creates."""

import pulumi
import pytest

import pulumi_ray
from tests.mocks import declare
from tests.support import config

BOUNDARY = "arn:aws:iam::123456789012:policy/example-boundary"
ROLES = {"permissions_boundary": BOUNDARY}
EKS = {"version": "1.34", "api_access": []}


def boundaries(declared):
    roles = (role for role in declared.all("Role") if role.type.startswith("aws:"))
    return {role.name: role.inputs.get("permissionsBoundary") for role in roles}


def test_a_stack_file_states_it_once():
    settings = {
        "ray_version": "2.61.0",
        "roles": ROLES,
        "network": {"flow_logs": True},
        "ec2": {"clusters": {"train": {}}},
        "kubernetes": {"eks": EKS, "clusters": {"notebooks": {"iam": {}}}},
    }
    found = boundaries(
        declare(lambda: pulumi_ray.RayEnvironment.from_config().urn, config(settings))
    )
    names = ("flow-logs", "train-head", "train-workers", "train-lifecycle", "cluster", "nodes")
    assert found == {f"ray-{name}": BOUNDARY for name in (*names, "notebooks")}


@pytest.mark.parametrize(
    ("component", "settings"), [("Ec2RayCluster", {"ray_version": "2.61.0"}), ("EksCluster", EKS)]
)
def test_a_clusters_own_network_has_it_too_even_as_an_output(component, settings):
    def program():
        roles = {"permissions_boundary": pulumi.Output.from_input(BOUNDARY)}
        network = {"flow_logs": True}
        return getattr(pulumi_ray, component)("a", roles=roles, network=network, **settings).urn

    found = boundaries(declare(program))
    assert "a-flow-logs" in found
    assert set(found.values()) == {BOUNDARY}
