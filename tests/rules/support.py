"""Small valid files, and a way to change one thing in them."""

import copy
from typing import NamedTuple

from pulumi_ray import rules
from pulumi_ray.core.data import merge, without_nulls
from pulumi_ray.formats.cluster_context import context_of_manifests
from pulumi_ray.formats.launcher import is_launcher
from pulumi_ray.upstream.kinds import KINDS
from tests.support import changed

IMAGE = "rayproject/ray:2.60.1"
AUTOSCALED = {"enableInTreeAutoscaling": True}
APPLICATIONS = "applications: [{name: a, import_path: a.app}]\n"


def edited(base, changes):
    """`changes` maps dotted paths to values. None deletes."""
    return without_nulls(changed(copy.deepcopy(base), dict(changes)))


def group(params=(), pod=(), sidecars=(), spec=(), **container):
    ray = {"name": "ray", "image": IMAGE, "resources": {"limits": {"cpu": 2, "memory": "4Gi"}}}
    containers = [without_nulls(ray | container), *sidecars]
    template = {"spec": {"containers": containers, **dict(pod)}}
    return {"rayStartParams": dict(params), "template": template, **dict(spec)}


def workload(kind, head=None, worker=None, spec=(), own=(), metadata=(), more=()):
    """`spec` goes over the cluster's spec and `own` over the job's or the service's."""
    size = {"groupName": "small", "replicas": 1, "minReplicas": 1, "maxReplicas": 3}
    workers = [without_nulls(size | entry) for entry in (worker or group(), *more)]
    body = {"rayVersion": "2.60.1", "headGroupSpec": head or group(), "workerGroupSpecs": workers}
    body = edited(body, spec)
    if kind != "RayCluster":
        runs = (
            {"entrypoint": "python a.py"} if kind == "RayJob" else {"serveConfigV2": APPLICATIONS}
        )
        body = without_nulls(merge({KINDS[kind].cluster_path[1]: body, **runs}, dict(own)))
    named = without_nulls({"name": "demo", **dict(metadata)})
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": named, "spec": body}


def cluster(head=None, worker=None, **changes):
    return workload("RayCluster", head, worker, **changes)


def job(head=None, worker=None, **changes):
    return workload("RayJob", head, worker, **changes)


def service(head=None, worker=None, serve="", **changes):
    own = {"serveConfigV2": APPLICATIONS + serve, **changes.pop("own", {})}
    return workload("RayService", head, worker, own=own, **changes)


def queue(name="team", **spec):
    kind = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    return {**kind, "metadata": {"name": name}, "spec": spec}


def ports(**numbers):
    return [{"name": name.replace("_", "-"), "containerPort": n} for name, n in numbers.items()]


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


HEAD_START = "ray start --head --autoscaling-config=~/ray_bootstrap_config.yaml"
WORKER_START = "ray start --address=$RAY_HEAD_IP:6379"


def launcher(changes=(), head=HEAD_START, worker=WORKER_START):
    base = {
        "cluster_name": "demo",
        "max_workers": 4,
        "provider": {"type": "aws", "region": "eu-west-1"},
        "auth": {"ssh_user": "ubuntu"},
        "docker": {"container_name": "ray", "image": IMAGE},
        "head_node_type": "head",
        "available_node_types": {
            "head": {"resources": {}, "node_config": {"InstanceType": "m6i.large"}},
            "cpu": {"resources": {}, "node_config": {"InstanceType": "c6i.large"}},
        },
        "head_start_ray_commands": ["ray stop", head],
        "worker_start_ray_commands": ["ray stop", worker],
    }
    return edited(base, changes)


class Row(NamedTuple):
    """Documents, and the one rule that reports them."""

    documents: tuple
    rule: str | None
    severity: str | None
    words: str
    kuberay: str
    beside: str | None = None  # a rule that rightly reports them too

    def problems(self, ignore=()):
        context = context_of_manifests(self.documents, self.kuberay)
        problems = []
        for document in self.documents:
            if is_launcher(document):
                problems += rules.check_launcher(document)
            else:
                problems += rules.check_manifest(document, context)
        return [problem for problem in problems if problem.rule not in ignore]


def error(rule, words, *documents, kuberay="1.7.0"):
    return Row(documents, rule, "error", words, kuberay)


def warning(rule, words, *documents, kuberay="1.7.0"):
    return Row(documents, rule, "warning", words, kuberay)


def silent(why, *documents, kuberay="1.7.0"):
    return Row(documents, None, None, why, kuberay)
