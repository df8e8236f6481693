"""Why a workload is not ready yet, in a sentence."""

import time
from collections.abc import AsyncIterator, Iterator
from datetime import datetime

from pulumi_ray.core.data import Json, dig
from pulumi_ray.kubernetes.labels import WORKLOAD
from pulumi_ray.kubernetes.platform import SCHEDULERS
from pulumi_ray.kubernetes.status import Reader, condition, last_event

FAILING = ("DEPLOY_FAILED", "UNHEALTHY")  # of a Serve application
_CANNOT_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_STARTING = ("ContainerCreating", "PodInitializing")


class Progress(str):
    """A reason that goes away by itself."""


def is_ready(pod: Json) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def minutes_unready(pod: Json) -> int:
    if is_ready(pod) or not (since := condition(pod, "Ready").get("lastTransitionTime")):
        return 0
    return int(time.time() - datetime.strptime(since, "%Y-%m-%dT%H:%M:%S%z").timestamp()) // 60


async def pending_reason(cluster: Reader, workload: Json) -> str | None:
    async for reason in _reasons(cluster, workload):
        return reason
    return None


def applications(service: Json) -> dict[str, Json]:
    """Returns Serve's applications, on the new cluster while there is one."""
    pending = dig(service, "status", "pendingServiceStatus")
    newest = pending if dig(pending, "rayClusterName") else None
    newest = newest or dig(service, "status", "activeServiceStatus")
    return dig(newest, "applicationStatuses") or {}


def application_reports(service: Json, *statuses: str) -> Iterator[str]:
    """Yields a sentence for each Serve application that has one of these statuses."""
    for name, application in applications(service).items():
        if application.get("status") in statuses:
            sources = [application, *application.get("serveDeploymentStatuses", {}).values()]
            details = " ".join(filter(None, (source.get("message") for source in sources)))
            yield f"the Serve application {name} is {application['status']}. {details}".strip()


async def _reasons(cluster: Reader, workload: Json) -> AsyncIterator[str]:
    """Yields the most telling reason first. Each is looked up only if there is none before it."""
    metadata, status = workload["metadata"], workload.get("status", {})
    if status.get("jobDeploymentStatus") in ("Failed", "ValidationFailed"):
        yield f"the job has failed ({status.get('reason')}): {status.get('message')}"
    for reason in application_reports(workload, *FAILING):
        yield reason
    selector = f"{WORKLOAD}={dig(metadata, 'labels', WORKLOAD)}"
    pods = await cluster.find("v1", "Pod", metadata["namespace"], label_selector=selector)
    pods = [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]
    for pod in pods:
        for reason in _container_errors(pod):
            yield reason
    unscheduled = [pod for pod in pods if not pod["spec"].get("nodeName")]
    for scheduler in SCHEDULERS:
        if waiting := await scheduler.pending_reason(cluster, workload, unscheduled):
            yield waiting
    for reason in application_reports(workload, "DEPLOYING", "NOT_STARTED"):
        yield Progress(reason)
    # A head comes first, since workers wait for it.
    unready = [pod for pod in pods if not is_ready(pod)]
    unready = [pod for pod in unready if dig(pod, "status", "phase") != "Succeeded"]
    unready.sort(key=lambda pod: dig(pod, "metadata", "labels", "ray.io/node-type") != "head")
    event = await last_event(cluster, workload, "Warning")
    if event and ("serve applications" in event or not pods):
        yield f"KubeRay reports: {event}"
    if unready:
        warning = await last_event(cluster, unready[0], "Warning")
        name = unready[0]["metadata"]["name"]
        yield f"pod {name} reports: {warning}" if warning else Progress(f"pod {name} starts.")
    for path in (("rayClusterStatus",), ("pendingServiceStatus", "rayClusterStatus"), ()):
        failure = condition({"status": dig(status, *path)}, "ReplicaFailure")
        if failure.get("status") == "True":
            yield f"KubeRay cannot create a pod: {failure.get('message')}"
    if not status:
        yield "no KubeRay operator has taken it up."
    if status.get("jobStatus") == "RUNNING":
        yield Progress("the job is running.")


def _container_errors(pod: Json) -> Iterator[str]:
    status, name = pod.get("status", {}), pod["metadata"]["name"]
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        reason, message = (dig(container, "state", "waiting", key) for key in ("reason", "message"))
        subject = f"container {container['name']} of pod {name}"
        if reason in _CANNOT_PULL:
            yield f"the image {container['image']} cannot be pulled: {message}"
        elif reason and reason not in _STARTING:
            yield f"{subject} cannot start ({reason}): {message}"
        elif code := dig(container, "state", "terminated", "exitCode"):
            yield f"{subject} exited with status {code}. See its log."
