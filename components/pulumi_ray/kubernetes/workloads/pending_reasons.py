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
    """A cause that passes by itself."""


def is_ready(pod: Json) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def minutes_unready(pod: Json) -> int:
    if is_ready(pod) or not (since := condition(pod, "Ready").get("lastTransitionTime")):
        return 0
    return int(time.time() - datetime.strptime(since, "%Y-%m-%dT%H:%M:%S%z").timestamp()) // 60


async def pending_reason(cluster: Reader, workload: Json) -> str | None:
    async for cause in _causes(cluster, workload):
        return cause
    return None


def applications(service: Json) -> dict[str, Json]:
    """Serve's applications, on the new cluster while there is one."""
    pending = dig(service, "status", "pendingServiceStatus")
    newest = pending if dig(pending, "rayClusterName") else None
    newest = newest or dig(service, "status", "activeServiceStatus")
    return dig(newest, "applicationStatuses") or {}


def application_reports(service: Json, *statuses: str) -> Iterator[str]:
    for name, application in applications(service).items():
        if application.get("status") in statuses:
            parts = [application, *application.get("serveDeploymentStatuses", {}).values()]
            details = " ".join(filter(None, (each.get("message") for each in parts)))
            yield f"the Serve application {name} is {application['status']}. {details}".strip()


async def _causes(cluster: Reader, workload: Json) -> AsyncIterator[str]:
    """The most telling first. Each is looked up only if there is none before it."""
    metadata, status = workload["metadata"], workload.get("status", {})
    if status.get("jobDeploymentStatus") in ("Failed", "ValidationFailed"):
        yield f"the job has failed ({status.get('reason')}): {status.get('message')}"
    for fault in application_reports(workload, *FAILING):
        yield fault
    selector = f"{WORKLOAD}={dig(metadata, 'labels', WORKLOAD)}"
    found = await cluster.find("v1", "Pod", metadata["namespace"], label_selector=selector)
    pods = [pod for pod in found if not pod["metadata"].get("deletionTimestamp")]
    for pod in pods:
        for fault in _container_faults(pod):
            yield fault
    unscheduled = [pod for pod in pods if not pod["spec"].get("nodeName")]
    for scheduler in SCHEDULERS:
        if reason := await scheduler.pending_reason(cluster, workload, unscheduled):
            yield reason
    for fault in application_reports(workload, "DEPLOYING", "NOT_STARTED"):
        yield Progress(fault)
    # A head comes first, since workers wait for it.
    unready = [pod for pod in pods if not is_ready(pod)]
    unready = [pod for pod in unready if dig(pod, "status", "phase") != "Succeeded"]
    unready.sort(key=lambda pod: dig(pod, "metadata", "labels", "ray.io/node-type") != "head")
    refusal = await last_event(cluster, workload, "Warning")
    if refusal and ("serve applications" in refusal or not pods):
        yield f"KubeRay reports: {refusal}"
    for pod in unready[:1]:
        warning = await last_event(cluster, pod, "Warning")
        name = pod["metadata"]["name"]
        yield f"pod {name} reports: {warning}" if warning else Progress(f"pod {name} starts.")
    for place in (("rayClusterStatus",), ("pendingServiceStatus", "rayClusterStatus"), ()):
        failure = condition({"status": dig(status, *place)}, "ReplicaFailure")
        if failure.get("status") == "True":
            yield f"KubeRay cannot create a pod: {failure.get('message')}"
    if not status:
        yield "no KubeRay operator has taken it up."
    if status.get("jobStatus") == "RUNNING":
        yield Progress("the job is running.")


def _container_faults(pod: Json) -> Iterator[str]:
    status, name = pod.get("status", {}), pod["metadata"]["name"]
    for each in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])):
        reason, message = (dig(each, "state", "waiting", key) for key in ("reason", "message"))
        if reason in _CANNOT_PULL:
            yield f"the image {each['image']} cannot be pulled: {message}"
        elif reason and reason not in _STARTING:
            yield f"container {each['name']} of pod {name} cannot start ({reason}): {message}"
        elif code := dig(each, "state", "terminated", "exitCode"):
            yield f"container {each['name']} of pod {name} ended with status {code}. See its log."
