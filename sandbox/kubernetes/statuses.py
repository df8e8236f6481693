"""Fake statuses, for a sandbox in which no KubeRay operator, Volcano or Karpenter runs.

Nothing here starts a pod or validates a spec. A status shows only that a program waits for the
right thing, never that the workload would become ready.
"""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sandbox.kubernetes.auto_mode import NODE_CLASS, NODE_POOL
from sandbox.kubernetes.client import ApiError, Client, Object, address
from sandbox.kubernetes.finalizers import finish_deletions, rewrite_like_kuberay

_QUEUE = ("scheduling.volcano.sh/v1beta1", "Queue")


def _conditions(statuses: dict[str, bool], **extra: int) -> list[Object]:
    common = {"reason": "Sandbox", "message": "", "lastTransitionTime": "2000-01-01T00:00:00Z"}
    return [{"type": name, "status": str(on), **common, **extra} for name, on in statuses.items()]


def _cluster_status(cluster: Object) -> Object:
    # KubeRay writes no status when only the generation has moved (utils/consistency.go).
    status, suspend = cluster.get("status"), cluster["spec"].get("suspend")
    # It takes a missing `suspend` to mean no change.
    if status and suspend in (None, status.get("state") == "suspended"):
        return dict(status)
    running = dict.fromkeys(("RayClusterProvisioned", "HeadPodReady"), not suspend)
    return {
        "state": "suspended" if suspend else "ready",
        "observedGeneration": cluster["metadata"]["generation"],
        "conditions": _conditions(running | {"RayClusterSuspended": bool(suspend)}),
    }


def _job_status(job: Object) -> Object:
    return job.get("status") or {
        "dashboardURL": f"{job['metadata']['name']}.invalid:8265",
        "jobDeploymentStatus": "Complete",
        "jobStatus": "SUCCEEDED",
        "endTime": "2000-01-01T00:00:00Z",
    }


def _service_status(service: Object) -> Object:
    # Its conditions carry the generation, so KubeRay does write after every edit.
    observed = {"observedGeneration": service["metadata"]["generation"]}
    ready = {"Ready": True, "UpgradeInProgress": False}
    return {**observed, "conditions": _conditions(ready, **observed)}


def _load_balancer(service: Object) -> Object:
    """Returns the Service that KubeRay creates from `serveService`.

    It selects a cluster that is named after the head's annotations, and has the class that the
    webhook of AWS's load balancer controller adds.
    """
    wanted, owner = service["spec"]["serveService"], service["metadata"]
    names = {"name": f"{owner['name']}-serve-svc", "namespace": owner["namespace"]}
    head = service["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]
    ports = [
        {"name": "serve", "port": port["containerPort"]}
        for port in head["spec"]["containers"][0].get("ports", [])
        if port.get("name") == "serve"
    ]
    selector = {
        "ray.io/cluster": str(zlib.crc32(str(head.get("metadata", {}).get("annotations")).encode()))
    }
    metadata = names | wanted.get("metadata", {})
    spec = {"ports": ports or [{"port": 1}], **wanted["spec"], "selector": selector}
    if spec.get("type") == "LoadBalancer":
        spec.setdefault("loadBalancerClass", "service.k8s.aws/nlb")
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def _switch_cluster(client: Client, wanted: Object) -> None:
    """KubeRay rewrites the Service's spec, and never its metadata, only for a new cluster."""
    live = client.get(*address(wanted))
    if live and live["spec"].get("selector") != wanted["spec"]["selector"]:
        spec = wanted["spec"] | {"clusterIP": live["spec"]["clusterIP"]}
        client.replace(live | {"spec": spec}, manager="kuberay-operator")


_STATUSES: dict[tuple[str, str], Callable[[Object], Object]] = {
    ("ray.io/v1", "RayCluster"): _cluster_status,
    ("ray.io/v1", "RayJob"): _job_status,
    ("ray.io/v1", "RayService"): _service_status,
    _QUEUE: lambda queue: queue.get("status") or {"state": "Open"},
    **dict.fromkeys(
        (NODE_CLASS, NODE_POOL), lambda _: {"conditions": _conditions({"Ready": True})}
    ),
}


def write_statuses(client: Client) -> None:
    """Give every object that an operator would reconcile its status, once."""
    for name in ("root", "default"):
        # Refused until the CRD exists, and again once the queue does.
        with suppress(ApiError):
            if not client.get(*_QUEUE, name):
                queue = {"apiVersion": _QUEUE[0], "kind": _QUEUE[1], "metadata": {"name": name}}
                client.create(queue | {"spec": {"weight": 1}})
    for kind, status_of in _STATUSES.items():
        # An object or its CRD may go at any moment; the next pass takes up the rest.
        with suppress(ApiError):
            for obj in client.list(*kind):
                if "status" not in obj:
                    obj = rewrite_like_kuberay(client, obj)
                status = status_of(obj)
                if "status" not in obj and "spec" in obj["spec"].get("serveService", {}):
                    client.delete(*address(_load_balancer(obj)))  # nothing here collects garbage
                    client.create(_load_balancer(obj))
                elif "spec" in obj["spec"].get("serveService", {}):
                    _switch_cluster(client, _load_balancer(obj))
                if not status.items() <= obj.get("status", {}).items():
                    client.patch(*address(obj), body={"status": status}, subresource="status")


def _start_deployments(client: Client) -> None:
    """Like the real ones, a chart's Deployments need the rest of the chart to become ready."""
    for deployment in client.list("apps/v1", "Deployment"):
        beside = (
            [] if deployment["status"] else client.list("v1", "ConfigMap", address(deployment)[3])
        )
        if any(address(other)[2].endswith("-values") for other in beside):
            status = {"conditions": _conditions({"Available": True})}
            client.patch(*address(deployment), body={"status": status}, subresource="status")


@contextmanager
def status_writer(client: Client, pause: threading.Lock) -> Iterator[None]:
    """Keep writing statuses, except while someone else holds `pause`."""
    stop = threading.Event()

    def run() -> None:
        while not stop.wait(0.5):
            with suppress(ApiError):
                _start_deployments(client)
                finish_deletions(client)
            if pause.acquire(blocking=False):
                try:
                    write_statuses(client)
                finally:
                    pause.release()

    thread = threading.Thread(target=run, name="status writer", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
