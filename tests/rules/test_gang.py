"""Expected values are KubeRay's, from batchscheduler/volcano/volcano_scheduler_test.go (1.7.0)."""

import pytest

from pulumi_ray.core.quantity import amount
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.cluster_context import context_of_manifests
from pulumi_ray.formats.manifest import workload_or_queue
from tests.support import example, problems

GPU = "nvidia.com/gpu"


def template(**limits):
    resources = {
        "limits": {"cpu": "500m", "memory": "512Mi", **limits},
        "requests": {"cpu": "256m", "memory": "256Mi"},
    }
    return {"spec": {"containers": [{"resources": resources}]}}


def smallest(kind, group=(), cluster=(), job=()):
    workers = {"replicas": 2, "minReplicas": 1, "maxReplicas": 4, "template": template(**{GPU: 1})}
    spec = {
        "headGroupSpec": {"template": template()},
        "workerGroupSpecs": [workers | dict(group)],
        **dict(cluster),
    }
    spec = {"rayClusterSpec": spec, **dict(job)} if kind == "RayJob" else spec
    manifest = {"apiVersion": "ray.io/v1", "kind": kind, "spec": spec}
    return gang_resources.total_resources(
        gang_resources.min_gang(workload_or_queue(manifest, context_of_manifests([], "1.7.0")))
    )


def sized(cpu, memory, gpus):
    return {"cpu": amount(cpu), "memory": amount(memory), GPU: gpus}


@pytest.mark.parametrize(
    ("kind", "hosts", "mode", "expected"),
    [
        ("RayCluster", 1, None, sized("768m", "768Mi", 2)),
        ("RayCluster", 2, None, sized("1280m", "1280Mi", 4)),
        ("RayJob", 1, "HTTPMode", sized("768m", "768Mi", 2)),
        ("RayJob", 1, "K8sJobMode", sized("1268m", "968Mi", 2)),
        ("RayJob", 1, "SidecarMode", sized("1268m", "968Mi", 2)),
        ("RayJob", 2, "HTTPMode", sized("1280m", "1280Mi", 4)),
        ("RayJob", 2, "K8sJobMode", sized("1780m", "1480Mi", 4)),
        ("RayJob", 2, "SidecarMode", sized("1780m", "1480Mi", 4)),
    ],
)
def test_kuberays_own_cases(kind, hosts, mode, expected):
    assert smallest(kind, {"numOfHosts": hosts}, job={"submissionMode": mode}) == expected


def test_branches_that_kuberays_cases_leave_out():
    """Worked by hand from CalculateMinResources and CalculateDesiredResources in utils/util.go."""
    autoscaled = {"enableInTreeAutoscaling": True}
    assert smallest("RayCluster", cluster=autoscaled) == sized("512m", "512Mi", 1)
    assert smallest("RayCluster", {"replicas": 9}) == sized("2560m", "2560Mi", 9)
    assert GPU not in smallest("RayCluster", {"suspend": True})
    own = {"submitterPodTemplate": template()}
    assert smallest("RayJob", job=own) == sized("1024m", "1024Mi", 2)


@pytest.mark.parametrize(
    ("cpus", "severity", "words"),
    [
        (2.9, "error", "smallest gang cannot fit"),
        (3.4, "warning", "sidecar"),
        (3.5, "warning", "at its max"),
        (9.4, "warning", "it needs 9.5 cpu where it allows 9.4"),
    ],
)
def test_a_queue_that_is_too_small(cpus, severity, words):
    found = problems(in_a_queue(cpus), severity)
    assert words in found["kubernetes.clusters.c.queue"]


def test_a_queue_that_just_fits():
    assert problems(in_a_queue(9.5)) == problems(in_a_queue(9.5), "warning") == {}


def in_a_queue(cpus):
    cluster = {"queue": "q", "workers": {"w": {"cpu": 2, "min": 1, "max": 4}}}
    kubernetes = {"queues": {"q": {"capability": {"cpu": cpus}}}, "clusters": {"c": cluster}}
    return example({"ec2": None}) | {"kubernetes": kubernetes}
