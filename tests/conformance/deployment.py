"""A stack file that a test edits and deploys, and the small workloads that tests put in it."""

import os
import subprocess
from contextlib import suppress

from pulumi_ray.core.data import without_nulls
from pulumi_ray.kubernetes.workloads.pods import RESTRICTED as CONFINED
from pulumi_ray.kubernetes.workloads.pods import RESTRICTED_POD
from pulumi_ray.upstream import versions
from sandbox.kubectl import KubectlError, kubectl_program
from sandbox.processes import wait_until
from tests.conformance.target import KUBERAY, RAY, VOLCANO
from tests.support import CUSTOM_PORTS, changed, config

PREFIX = "conformance-"
IMAGE = f"rayproject/ray:{RAY}-py312"
# A tag becomes a label of the namespace, so the API server refuses any pod that is not restricted.
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
# Pods ask for little, so that the suite fits on a laptop, and they go at once.
SMALL = {
    "spec": {
        "terminationGracePeriodSeconds": 2,
        "containers": [
            {"name": "ray", "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}}}
        ],
    }
}
NO_CPU = {"start_params": {"num-cpus": 0}}

APPLICATION = """
import os
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
class Greeter:
    def __init__(self, greeting):
        self.greeting = greeting

    def __call__(self, request):
        return f"{self.greeting} {os.environ['RAY_CLUSTER_NAME']}"

def build(args):
    return Greeter.bind(args.get("greeting", "hello"))
"""
# Prints the status and the body, or the error.
FETCH = """
import sys, urllib.error, urllib.request
try:
    response = urllib.request.urlopen(sys.argv[1], timeout=5)
    print(response.status, response.read().decode())
except urllib.error.HTTPError as error:
    print(error.code)
except OSError as error:
    print(type(error).__name__, error)
"""


def workload(**settings):
    return {"pod_template": SMALL, "ready_timeout_minutes": 10, **settings}


def job(entrypoint="echo done", **settings):
    return workload(entrypoint=entrypoint, wait=True, deadline_seconds=900) | settings


def serving(import_path="greeter:build", **args):
    return {"applications": [{"name": "greeter", "import_path": import_path, "args": args}]}


def service(**settings):
    return (
        workload(
            serve_config=serving(),
            env={"PYTHONPATH": "/code"},
            volumes={"code": {"mount_path": "/code", "source": {"configMap": {"name": "code"}}}},
            manifest={"spec": {"rayClusterDeletionDelaySeconds": 10}},
        )
        | settings
    )


def ports(kuberay):
    """Every port is custom, but for GCS where the autoscaler cannot be told of it."""
    movable = versions.AUTOSCALER_GCS_ADDRESS.holds(kuberay=kuberay)
    return {name: port for name, port in CUSTOM_PORTS.items() if movable or name != "gcs"}


def until(predicate, what, timeout=300):
    return wait_until(predicate, what, timeout, pause=2)


class Deployment:
    """With `installs`, the stack brings KubeRay and Volcano. Otherwise it uses those there."""

    def __init__(self, target, name, installs=False, kuberay=KUBERAY, program=None):
        self.namespace = PREFIX + name
        self.kubectl = target.kubectl.within(self.namespace)
        self.stack = target.stack(name, program)
        charts = target.charts if installs else {}
        self.settings = changed(
            {"ray_version": RAY, "ports": ports(kuberay), "tags": RESTRICTED, "kubernetes": charts},
            {
                "kubernetes.context": target.context,
                "kubernetes.namespace": self.namespace,
                "kubernetes.operator": {"version": kuberay, "existing": not installs},
                "kubernetes.volcano": {
                    "version": VOLCANO,
                    "existing": not installs,
                    "policy": "capacity",
                    "reclaim": True,
                },
            },
        )
        self.edit({})

    def edit(self, changes):
        """`changes` maps dotted paths under `kubernetes` to values. None removes a key."""
        edits = {f"kubernetes.{path}": value for path, value in changes.items()}
        self.settings = without_nulls(changed(self.settings, edits))
        self.stack.configure(config(self.settings))
        return self

    def up(self, changes=(), *options):
        return self.edit(dict(changes)).stack.up(*options)

    def refused_preview(self, changes=()):
        result = self.edit(dict(changes)).stack.run("preview", check=False)
        assert result.returncode, result.stdout
        return " ".join(result.stdout.split())

    def remove(self, *options):
        """Destroy the stack, with the queues and the charts that a destroy would keep."""
        state, kubernetes = self.stack.state(), self.settings["kubernetes"]
        charts = [key for key in ("operator", "volcano") if not kubernetes[key]["existing"]]
        queues = [
            resource["id"]
            for resource in reversed(state)  # children first
            if resource["type"].endswith(":Queue") and not resource.get("external")
        ]
        if charts and any(resource["type"].endswith(":Chart") for resource in state):
            unkept = [*charts, *(f"queues.{queue}" for queue in queues)]
            self.up({f"{key}.keep_on_destroy": False for key in unkept})
            queues = []
        self.stack.destroy(*options)
        for queue in queues:
            self.delete_queue(queue)

    def delete_queue(self, name):
        def is_deleted():
            with suppress(KubectlError):  # until Volcano has seen its pods end
                self.kubectl("delete", "queue", name, "--ignore-not-found")
                return True

        until(is_deleted, f"the deletion of the queue {name}", 90)

    def failing_up(self, changes=()):
        self.edit(dict(changes))
        result = self.stack.run("up", "--yes", "--skip-preview", check=False)
        assert result.returncode, result.stdout
        return result.stdout + result.stderr

    def summary(self, output):
        """What stays on the screen after an update."""
        return " ".join(output.partition("Diagnostics:")[2].split())

    def assert_clean(self):
        assert [(step["op"], step["urn"]) for step in self.stack.changes()] == []
        self.stack.run("refresh", "--yes", "--skip-preview")
        assert [(step["op"], step["urn"]) for step in self.stack.changes()] == []

    def add(self, *objects):
        """Objects that the user has made by other means, in the stack's namespace."""
        metadata = {"name": self.namespace, "labels": RESTRICTED}
        self.kubectl.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, *objects
        )

    def add_code(self):
        code = {"metadata": {"name": "code"}, "data": {"greeter.py": APPLICATION}}
        self.add({"apiVersion": "v1", "kind": "ConfigMap", **code})

    def shell(self, command: str) -> str:
        """What one of the stack's own commands prints, such as its `token_command`."""
        env = self.stack.env
        env = env | {"PATH": f"{kubectl_program().parent}{os.pathsep}{env['PATH']}"}
        return subprocess.check_output(command, shell=True, env=env, text=True)

    def uid(self, kind, name):
        return self.kubectl.get(kind, name)["metadata"]["uid"]

    def pods(self, role, workload="", ready=True):
        """The names of the pods that are not going, of all workloads or of one such as job.etl."""
        selector = f"ray.io/node-type={role},pulumi-ray/workload{workload and '=' + workload}"
        return sorted(
            pod["metadata"]["name"]
            for pod in self.kubectl.find("pods", selector)
            if not pod["metadata"].get("deletionTimestamp") and (not ready or is_ready(pod))
        )

    def active_cluster(self, service):
        status = self.kubectl.get("rayservice", service)["status"]
        return status["activeServiceStatus"]["rayClusterName"]


def is_ready(pod):
    conditions = pod["status"].get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def plain_pod(name, image, *command, port=None):
    """A pod that is no part of any workload, and meets the restricted level."""
    container = {"name": name, "image": image, "command": command, "securityContext": CONFINED}
    spec = {
        "containers": [container],
        "securityContext": RESTRICTED_POD,
        "terminationGracePeriodSeconds": 0,
    }
    metadata = {"name": name, "labels": {"app": name}}
    yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    if port:
        exposed = {"selector": {"app": name}, "ports": [{"port": port}]}
        yield {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": exposed}


def start_client(deployment):
    """A pod from which `fetch` asks."""
    deployment.add(*plain_pod("client", IMAGE, "sleep", "infinity"))
    deployment.kubectl("wait", "pod/client", "--for=condition=Ready", "--timeout=5m")


def fetch(deployment, url):
    return deployment.kubectl.python("client", FETCH, url)
