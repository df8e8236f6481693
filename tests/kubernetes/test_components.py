"""What the Kubernetes components declare, and what they learn from each other."""

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import declare
from tests.support import COMPLETE, changed, config, documents, settings_of

SETTINGS = changed(settings_of(COMPLETE), {"ec2": None, "network": None})
RAY = {"ray_version": "2.61.0"}


@pytest.fixture(scope="module")
def declared():
    return declare(lambda: pulumi_ray.RayEnvironment.from_config().outputs, config(SETTINGS))


def after(declared, resource):
    by_urn = {each.urn: each for each in declared.resources}
    return {by_urn[urn].kind for urn in resource.options["dependencies"]}


def test_what_is_declared_is_what_render_writes(declared):
    for manifest in documents(SETTINGS).values():
        (found,) = (
            each.inputs
            for each in declared.all(manifest["kind"])
            if each.inputs["metadata"]["name"] == manifest["metadata"]["name"]
        )
        assert found["spec"] == manifest["spec"]
        assert found["metadata"].get("labels") == manifest["metadata"].get("labels")


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayService"])
def test_a_workload_comes_after_its_policies_and_the_old_one_goes_first(declared, kind):
    for workload in declared.all(kind):
        assert after(declared, workload) >= {"NetworkPolicy", "Chart", "NamespacePatch"}
        assert workload.options["deleteBeforeReplace"]
        assert ("spec.entrypoint" in workload.options["replaceOnChanges"]) == (kind == "RayJob")
    assert declared.all(kind)


def test_a_namespace_outlives_the_stack(declared):
    assert {each.options["retainOnDelete"] for each in declared.all("NamespacePatch")} == {True}


def test_a_workload_learns_its_cluster_its_operator_and_its_queue_from_components():
    def program():
        volcano = pulumi_ray.Volcano("volcano", context="prod")
        operator = pulumi_ray.KubeRayOperator("kuberay", volcano=volcano, namespace="operators")
        queue = pulumi_ray.VolcanoQueue("queue", volcano=volcano, object_name="research")
        return pulumi_ray.RayCluster("c", operator=operator, queue=queue, **RAY).dashboard_command

    declared = declare(program)
    cluster = declared.one("RayCluster")
    assert cluster.provider == "volcano"
    assert cluster.inputs["metadata"]["labels"]["volcano.sh/queue-name"] == "research"
    assert "Queue" in after(declared, cluster)
    assert "operators" in str(declared.one("NetworkPolicy", "c-head").inputs)
    assert declared.returned.startswith("kubectl --context prod ")


def test_a_gang_is_validated_by_the_ancestors_of_its_queue():
    def program():
        top = pulumi_ray.VolcanoQueue("top", volcano={"policy": "capacity"}, capability={"cpu": 2})
        leaf = pulumi_ray.VolcanoQueue("leaf", parent=top)
        pulumi_ray.RayCluster("c", queue=leaf, head={"cpu": 3}, **RAY)

    with pytest.raises(RefusedError, match="cannot fit the queue top"):
        declare(program)


def test_siblings_are_validated_together():
    def program():
        top = pulumi_ray.VolcanoQueue("top", volcano={"policy": "capacity"}, deserved={"cpu": 3})
        for name in "ab":
            pulumi_ray.VolcanoQueue(name, parent=top, deserved={"cpu": 2})

    with pytest.raises(RefusedError, match=r"(?s)b is refused.*adds up to 4 cpu"):
        declare(program)


def test_an_environments_components_serve_a_workload_outside_it():
    def program():
        queues = {"small": {"capability": {"cpu": 2}}}
        made = pulumi_ray.RayEnvironment("ray", kubernetes={"queues": queues}, **RAY)
        links = {"operator": made.operator, "queue": made.queues["small"]}
        pulumi_ray.RayJob("j", entrypoint="true", head={"cpu": 3}, **links, **RAY)

    with pytest.raises(RefusedError, match="cannot fit the queue small"):
        declare(program)


def test_an_environment_holds_each_workload_under_its_section():
    def program():
        made = pulumi_ray.RayEnvironment.from_config()
        return [
            type(each).__name__
            for s in (made.clusters, made.jobs, made.services)
            for each in s.values()
        ]

    assert set(declare(program, config(SETTINGS)).returned) == {
        "RayCluster",
        "RayJob",
        "RayService",
    }


def test_all_of_the_operator_waits_for_volcano():
    def program():
        pulumi_ray.KubeRayOperator("kuberay", volcano=pulumi_ray.Volcano("volcano"))

    waits = {
        resource.type: any("$kubernetes:" in urn and "Volcano$" in urn for urn in needed)
        for resource in declare(program).resources
        if "KubeRayOperator$" in resource.urn and resource.kind != "Keeper"
        for needed in [resource.options.get("dependencies", [])]
    }
    assert "kubernetes:helm.sh/v4:Chart" in waits
    assert all(waits.values())


def test_a_name_in_an_override_renames_no_policy_or_monitor_in_the_state():
    """Under another URN, Pulumi would delete the object that it has just declared."""
    settings = {"pod_monitor": {}, "manifest": {"metadata": {"name": "other"}}}
    declared = declare(lambda: pulumi_ray.RayCluster("a", ray_version="2.61.0", **settings).urn)
    assert {policy.name for policy in declared.all("NetworkPolicy")} == {"a-head", "a-workers"}
    assert declared.one("PodMonitor").name == "a"


@pytest.mark.parametrize("capacity_type", ["spot", "on-demand"])
def test_spot_is_compared_with_an_output_in_node_selector_once_that_is_known(capacity_type):
    def program():
        selector = {"karpenter.sh/capacity-type": pulumi.Output.from_input(capacity_type)}
        workers = {"w": {"max": 1, "spot": True, "node_selector": selector}}
        pulumi_ray.RayCluster("a", ray_version="2.61.0", workers=workers)

    if capacity_type == "spot":
        assert declare(program).one("RayCluster")
    else:
        with pytest.raises(pulumi.RunError, match="on-demand contradicts spot"):
            declare(program)
