"""Why a workload is not ready yet, in a sentence, and what to do about it."""

import re
from collections.abc import AsyncIterator, Iterator

from pulumi_ray.core.data import Json, dig
from pulumi_ray.kubernetes.labels import WORKLOAD
from pulumi_ray.kubernetes.platform import SCHEDULERS
from pulumi_ray.kubernetes.status import (
    Reader,
    condition,
    event_time,
    last_event,
    latest_event,
    scheduling_message,
    seconds_since,
)
from pulumi_ray.remote.shared.facts import Application, Obstacle
from pulumi_ray.remote.shared.health import FAILING

STARTUP_MINUTES = 20  # for a node to be launched, and a large image to be pulled
_PROBE_MINUTES = 5  # for which a new container may fail its probes
_REACTION_SECONDS = 30  # for an operator, a scheduler or a node autoscaler to see a new object
_CANNOT_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_STARTING = ("ContainerCreating", "PodInitializing")
_KUBELET_STEPS = ("Pulling", "Pulled", "Created", "Started")
_NODE_IS_COMING = ("Nominated", "TriggeredScaleUp")  # events of Karpenter and Cluster Autoscaler
CHECK_OPERATOR = "Check that KubeRay's operator runs, and see its log."


def is_ready(pod: Json) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def is_head(pod: Json) -> bool:
    return bool(dig(pod, "metadata", "labels", "ray.io/node-type") == "head")


def is_new(obj: Json) -> bool:
    return _age(obj) < _REACTION_SECONDS


def _age(obj: Json) -> float:
    return seconds_since(obj["metadata"].get("creationTimestamp"))


def failure_of(job: Json) -> str:
    """Returns how a RayJob has failed, or nothing."""
    status = job.get("status", {})
    if status.get("jobDeploymentStatus") == "Complete" and status.get("jobStatus") == "STOPPED":
        return f"(Stopped): {status.get('message')}"
    if status.get("jobDeploymentStatus") not in ("Failed", "ValidationFailed"):
        return ""
    return f"({status.get('reason')}): {status.get('message')}"


async def pending_reason(cluster: Reader, workload: Json) -> str | None:
    if failure := failure_of(workload):
        return f"the job has failed {failure}"
    if failing := next(application_reports(workload, *FAILING), None):
        return failing
    if found := await obstacle(cluster, workload, await pods_of(cluster, workload)):
        return found.cause
    return "the job is running." if dig(workload, "status", "jobStatus") == "RUNNING" else None


def applications(service: Json) -> dict[str, Application]:
    """Returns Serve's applications, on the new cluster while there is one."""
    pending = dig(service, "status", "pendingServiceStatus")
    newest = pending if dig(pending, "rayClusterName") else None
    newest = newest or dig(service, "status", "activeServiceStatus")
    found = {}
    for name, application in (dig(newest, "applicationStatuses") or {}).items():
        sources = [application, *application.get("serveDeploymentStatuses", {}).values()]
        details = " ".join(filter(None, (source.get("message") for source in sources)))
        found[name] = Application(str(application.get("status")), details)
    return found


def application_reports(service: Json, *statuses: str) -> Iterator[str]:
    """Yields a sentence for each Serve application that has one of these statuses."""
    for name, (status, details) in applications(service).items():
        if status in statuses:
            yield f"the Serve application {name} is {status}. {details}".strip()


async def pods_of(cluster: Reader, workload: Json) -> list[Json]:
    """Returns a workload's pods, a head first since workers wait for it."""
    metadata = workload["metadata"]
    template = ("spec", "rayClusterSpec", "headGroupSpec", "template")  # a schedule's run has none
    label = dig(metadata, "labels", WORKLOAD) or dig(
        workload, *template, "metadata", "labels", WORKLOAD
    )
    namespace, selector = metadata["namespace"], f"{WORKLOAD}={label}"
    if not label:  # someone else's cluster, which a job borrows
        selector = f"ray.io/cluster={metadata['name']},ray.io/is-ray-node=yes"
    pods = await cluster.find("v1", "Pod", namespace, label_selector=selector)
    pods = [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]
    if dig(metadata, "labels", "ray.io/cronjob-name"):  # the other runs' pods have the same label
        pods = [pod for pod in pods if _is_of_run(pod, workload)]
    submitters = [pod for pod in pods if dig(pod, "metadata", "labels", "job-name")]
    replaced = sorted(submitters, key=_age)[1:]  # a Job keeps the pods that it has retried
    return sorted((pod for pod in pods if pod not in replaced), key=lambda pod: not is_head(pod))


def _is_of_run(pod: Json, run: Json) -> bool:
    labels = pod["metadata"]["labels"]
    owner = labels.get("ray.io/cluster") or labels.get("job-name")
    return owner in (run["metadata"]["name"], dig(run, "status", "rayClusterName"))


async def obstacle(cluster: Reader, workload: Json, pods: list[Json]) -> Obstacle | None:
    """Returns the first obstacle that will not go by itself, or else the first that will."""
    progress = None
    async for found in _obstacles(cluster, workload, pods):
        if found.kind != "progress":
            return found
        progress = progress or found
    return progress


async def _obstacles(cluster: Reader, workload: Json, pods: list[Json]) -> AsyncIterator[Obstacle]:
    """Yields the most telling one first. Each is looked up only if there is none before it."""
    status = workload.get("status", {})
    for pod in pods:
        for error in _pod_errors(pod):
            yield error
    if unscheduled := [pod for pod in pods if not pod["spec"].get("nodeName")]:
        yield await _scheduling(cluster, workload, unscheduled)
    for reason in application_reports(workload, "DEPLOYING", "NOT_STARTED"):
        yield Obstacle("progress", reason)
    unready = [pod for pod in pods if not is_ready(pod) and pod not in unscheduled]
    unready = [pod for pod in unready if dig(pod, "status", "phase") != "Succeeded"]
    event = await last_event(cluster, workload, "Warning")
    if event and ("serve applications" in event or not pods):
        yield Obstacle("stuck", f"KubeRay reports: {event}", CHECK_OPERATOR)
    if unready:
        yield await _start(cluster, unready[0])
    for path in (("rayClusterStatus",), ("pendingServiceStatus", "rayClusterStatus"), ()):
        failure = condition({"status": dig(status, *path)}, "ReplicaFailure")
        if failure.get("status") == "True":
            fix = "Change what the API server refuses, or raise the namespace's quota."
            yield Obstacle("broken", f"KubeRay cannot create a pod: {failure.get('message')}", fix)
    if not status:
        cause = "no KubeRay operator has taken it up."
        yield Obstacle("progress" if is_new(workload) else "stuck", cause, CHECK_OPERATOR)


async def _scheduling(cluster: Reader, workload: Json, unscheduled: list[Json]) -> Obstacle:
    # Every pod of a gang waits for the one that fits nowhere, and only that has the nodes' verdict.
    refused = [pod for pod in unscheduled if re.match(r"\S+ nodes are", scheduling_message(pod))]
    pod = (refused or unscheduled)[0]
    cause = None
    for scheduler in SCHEDULERS:
        cause = cause or await scheduler.pending_reason(cluster, workload, [pod])
    event = await latest_event(cluster, pod, "Normal", *_NODE_IS_COMING)
    if event and _age(pod) < STARTUP_MINUTES * 60:
        return Obstacle("progress", f"pod {pod['metadata']['name']} waits for a new node.")
    requests = dig(pod, "spec", "containers", 0, "resources", "requests") or {}
    sizes = ", ".join(f"{resource} {size}" for resource, size in requests.items())
    group = dig(pod, "metadata", "labels", "ray.io/group")
    whose = f"group {group}" if group and not is_head(pod) else "the pod"
    fix = "Make room in its queue or on the nodes, or ask for less."
    if refused and sizes:
        fix = f"Add a node that suits it and has room for {sizes}, or change what {whose} asks for."
    if is_new(pod):
        return Obstacle("progress", str(cause))
    return Obstacle("no room", str(cause), fix)


async def _start(cluster: Reader, pod: Json) -> Obstacle:
    """Tells a pod that is starting from one that will not, or that has stopped being ready."""
    name, warning = pod["metadata"]["name"], await latest_event(cluster, pod, "Warning")
    if warning and await _is_overcome(cluster, pod, warning):
        warning = None
    fix = f"See `kubectl describe pod {name} -n {pod['metadata']['namespace']}`, and its log."
    cause = f"pod {name} reports: {warning.get('message')}" if warning else None
    unready = seconds_since(condition(pod, "Ready").get("lastTransitionTime"))
    containers = dig(pod, "status", "containerStatuses") or []
    starts = (dig(container, "state", "running", "startedAt") for container in containers)
    running = min((seconds_since(start) for start in starts if start), default=0)
    if unready and running > unready + 1:
        return Obstacle("stuck", cause or f"pod {name} is no longer ready.", fix)
    if unready > STARTUP_MINUTES * 60:
        cause = cause or f"pod {name} has not been ready for {unready // 60:.0f} minutes."
        return Obstacle("stuck", cause, fix)
    if not (warning and cause):
        return Obstacle("progress", f"pod {name} starts.")
    is_early = warning.get("reason") == "Unhealthy" and running < _PROBE_MINUTES * 60
    return Obstacle("progress", cause) if is_early or is_new(pod) else Obstacle("stuck", cause, fix)


async def _is_overcome(cluster: Reader, pod: Json, warning: Json) -> bool:
    """On a new node a pod's network or volume often fails once, and a long pull then follows."""
    if (reason := warning.get("reason")) in ("FailedScheduling", "Unhealthy"):
        return bool(reason == "FailedScheduling")  # it has a node now
    step = await latest_event(cluster, pod, "Normal", *_KUBELET_STEPS)
    return bool(step and event_time(step) >= event_time(warning))


def _pod_errors(pod: Json) -> Iterator[Obstacle]:
    status, name = pod.get("status", {}), pod["metadata"]["name"]
    if status.get("phase") == "Failed" and status.get("reason"):
        cause = f"pod {name} failed ({status['reason']}). {status.get('message', '')}"
        yield Obstacle("broken", cause, "If it lacked memory or disk, give its group more.")
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        reason, message = (dig(container, "state", "waiting", key) for key in ("reason", "message"))
        subject = f"container {container['name']} of pod {name}"
        ends = (dig(container, key, "terminated", "reason") for key in ("state", "lastState"))
        fix = "Fix what it reports, and run `pulumi up`."
        if "OOMKilled" in ends:
            fix = "It ran out of memory, so raise its group's `memory`."
        if reason in _CANNOT_PULL:
            cause = f"the image {container['image']} cannot be pulled: {message}"
            yield Obstacle("broken", cause, "Check its name, and that the nodes may pull it.")
        elif reason and reason not in _STARTING:
            yield Obstacle("broken", f"{subject} cannot start ({reason}): {message}", fix)
        elif code := dig(container, "state", "terminated", "exitCode"):
            yield Obstacle("broken", f"{subject} exited with status {code}.", fix)
