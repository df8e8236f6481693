"""Requests below limits: Kubernetes and the queues count the one, and Ray offers the other."""

from pulumi_ray.eks.sizing import workload_demands
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.capacity import group_capacities
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.settings import ClusterSpec
from pulumi_ray.settings.parse import parse
from tests.support import container, problems

GIB = 2**30
GROUP = {"cpu": 8, "memory": "10Gi", "gpu": 1, "ephemeral_storage": "50Gi", "min": 2}
REQUESTS = {"cpu": 2, "memory": "4Gi", "ephemeral_storage": "20Gi"}
SETTINGS = {"ray_version": "2.61.0", "workers": {"a": GROUP | {"requests": REQUESTS}}}


def test_gangs_and_node_pools_count_the_requests_and_ray_the_limits():
    spec = parse(ClusterSpec, SETTINGS)[0]
    manifest = workload_manifest("a", spec, Platform())
    (group,) = manifest["spec"]["workerGroupSpecs"]
    assert container(group)["resources"]["limits"]["ephemeral-storage"] == "50Gi"
    assert group["rayStartParams"]["object-store-memory"] == str(3 * GIB)

    workload = Workload(Located(manifest), ClusterContext("1.7.0", {}))
    reserved = {"cpu": 2, "memory": 4 * GIB, "ephemeral-storage": 20 * GIB, "nvidia.com/gpu": 1}
    assert gang_resources.min_gang(workload)[1].per_pod == reserved
    assert [*workload_demands("a", spec, Platform())][1].requests == reserved
    assert group_capacities(workload)[1].amount("CPU") == 8


def test_a_request_above_its_limit_is_refused_at_the_request():
    cluster = {"head": {"requests": {"cpu": 2}}}
    found = problems({"ray_version": "2.61.0", "kubernetes": {"clusters": {"a": cluster}}})
    assert list(found) == ["kubernetes.clusters.a.head.requests.cpu"]
    assert "above its limit of 1" in found["kubernetes.clusters.a.head.requests.cpu"]
