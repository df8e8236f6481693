"""Reads a live workload, for `pulumi up` and `pulumi-ray status` alike."""

from dataclasses import dataclass, field

from pulumi_ray.core.data import Json, dig, json_object
from pulumi_ray.core.problems import listed
from pulumi_ray.formats import manifest
from pulumi_ray.formats.capacity import GroupCapacity
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes.labels import KUEUE_QUEUE
from pulumi_ray.kubernetes.status import Reader, condition, latest_event, seconds_since
from pulumi_ray.kubernetes.workloads import job_runs, pending_reasons
from pulumi_ray.kubernetes.workloads.pending_reasons import failure_of, is_head, is_new, is_ready
from pulumi_ray.remote.shared.facts import Facts, Group, Obstacle, Run, Workload
from pulumi_ray.upstream.kinds import API_VERSION, CLUSTER, JOB, Kind

_CLUSTER_NAMES = (
    ("rayClusterName",),
    ("activeServiceStatus", "rayClusterName"),
    ("pendingServiceStatus", "rayClusterName"),
)
_SERVE_SECONDS = 60  # for KubeRay to start Serve on a head that has become ready


@dataclass
class Observation:
    workload: Workload
    facts: Facts
    cluster: Json | None = None  # the RayCluster that it runs on now
    head: Json | None = None  # of that cluster
    pods: list[Json] = field(default_factory=list)  # with a submitter, and an upgrade's


def missing(kind: Kind, where: str) -> Observation:
    workload = Workload(kind.name, kind.runs_once, kind.is_scheduled, missing_from=where)
    return Observation(workload, Facts(workload=workload))


async def observe(reader: Reader, kind: Kind, live: Json) -> Observation:
    workload = Workload(kind.name, kind.runs_once, kind.is_scheduled)
    seen = Observation(workload, Facts(workload=workload))
    runs = await _runs(reader, kind, live)
    workload.runs = [
        Run(run["metadata"]["name"], failure_of(run)) for run in runs if job_runs.has_ended(run)
    ]
    workload.is_suspended = bool(dig(live, "spec", "suspend"))
    if kind.is_scheduled and not runs:
        return seen
    current = runs[0] if runs else live
    await _read_cluster(reader, kind, current, seen)
    if job_runs.has_ended(current):
        return seen
    if dig(current, "spec", "suspend"):
        workload.is_suspended, workload.held_by = True, await _holder(reader, current)
        return seen
    seen.facts.applications = pending_reasons.applications(current)
    workload.is_ready = _is_ready(current, seen)
    if not _is_settled(current, seen):
        found = await pending_reasons.obstacle(reader, current, seen.pods)
        if not found or found.kind == "progress":
            found = _missing_pods(seen) or found
        workload.obstacle = found or _unexplained(current, seen)
    return seen


async def _runs(reader: Reader, kind: Kind, live: Json) -> list[Json]:
    """Returns the RayJobs of a workload, the newest first."""
    if not kind.is_scheduled:
        return [live] if kind.runs_once else []
    metadata = live["metadata"]
    selector = f"ray.io/cronjob-name={metadata['name']}"
    runs = await reader.find(API_VERSION, JOB.name, metadata["namespace"], label_selector=selector)
    return sorted(runs, key=lambda run: run["metadata"].get("creationTimestamp", ""), reverse=True)


async def _read_cluster(reader: Reader, kind: Kind, current: Json, seen: Observation) -> None:
    seen.pods, seen.cluster = await pending_reasons.pods_of(reader, current), current
    if kind.makes_cluster:
        name = next(filter(None, (dig(current, "status", *at) for at in _CLUSTER_NAMES)), "")
        namespace = current["metadata"]["namespace"]
        seen.cluster = (
            await reader.get(API_VERSION, CLUSTER.name, name, namespace) if name else None
        )
    if not seen.cluster:
        return
    pods = [pod for pod in seen.pods if _label(pod, "cluster") == seen.cluster["metadata"]["name"]]
    if dig(current, "spec", "clusterSelector"):  # a borrowed cluster's pods are not the job's
        pods = await pending_reasons.pods_of(reader, seen.cluster)
        seen.pods += pods
    seen.head = next(filter(is_head, pods), None)
    autoscales = bool(dig(seen.cluster, "spec", "enableInTreeAutoscaling"))
    for spec in Located(seen.cluster).at("spec", "workerGroupSpecs").items:
        name = spec.at("groupName").text
        members = [pod for pod in pods if _label(pod, "group") == name and not is_head(pod)]
        seen.facts.groups[name] = _group(manifest.Group(spec, None), members, autoscales)


def _group(group: manifest.Group, pods: list[Json], autoscales: bool) -> Group:
    running, hosts, limit = sum(map(is_ready, pods)), group.hosts, group.max_replicas
    size = min(max(group.spec.at("replicas").number(0), group.min_replicas), limit) * hosts
    is_suspended = group.spec.at("suspend").is_true
    flag = group.spec.at("rayStartParams", "labels").text.strip("'\"")
    labels = json_object(flag) or dict(pair.partition("=")[::2] for pair in flag.split(",") if pair)
    return Group(
        running=running,
        starting=len(pods) - running,
        min=0 if is_suspended else group.min_replicas * hosts,
        max=None if limit == manifest.UNLIMITED else limit * hosts,
        resources=_stated_resources(group),
        labels=labels | (group.spec.at("labels").value or {}),
        fixed_size=0 if is_suspended else None if autoscales else size,
    )


def _stated_resources(group: manifest.Group) -> dict[str, float] | None:
    """Returns what the autoscaler expects of a new worker."""
    if group.amount("google.com/tpu") or not group.start.complete:
        return None
    flag = group.start.flag("resources")
    custom = json_object(flag.value) if flag else None
    names = ("CPU", "GPU", "memory", *group.spec.at("resources").entries, *(custom or ()))
    return {str(name): GroupCapacity(group, 1).amount(str(name)) for name in names}


async def _holder(reader: Reader, suspended: Json) -> str:
    """Says who has suspended a workload, unless the stack has."""
    managers = [
        str(owner["manager"])
        for owner in dig(suspended, "metadata", "managedFields") or []
        if dig(owner, "fieldsV1", "f:spec", "f:suspend") is not None
    ]
    if any(manager.startswith("pulumi") for manager in managers):
        return ""
    # What a webhook sets has no manager.
    has_queue = dig(suspended, "metadata", "labels", KUEUE_QUEUE)
    holder = listed(managers) if managers else "Kueue" if has_queue else "a scheduler"
    event = await latest_event(reader, suspended, "Normal", "Stopped", "Suspended")  # Kueue's
    return f"{holder} ({event.get('message')})" if event else holder


def _is_ready(current: Json, seen: Observation) -> bool:
    """A pod comes before KubeRay's status, which stays as it was if the operator is down."""
    if not current.get("status"):
        return is_new(current)
    if ready := condition(current, "Ready"):  # of a service, which can serve with no head
        return bool(ready["status"] == "True")
    if seen.head:
        return is_ready(seen.head)
    says_unready = condition(seen.cluster, "HeadPodReady").get("status") == "False"
    return not (says_unready or _expects_pods(seen))


def _expects_pods(seen: Observation) -> bool:
    return dig(seen.cluster, "status", "head") is not None


def _is_settled(current: Json, seen: Observation) -> bool:
    """Whether everything is running. If so, its old warning events no longer apply."""
    status = Located(current).at("status")
    specs = Located(seen.cluster).at("spec", "workerGroupSpecs").items
    wanted = {spec.at("groupName").text: spec.at("replicas").number(0) for spec in specs}
    return (
        seen.workload.is_ready
        and bool(seen.head)
        and all(map(is_ready, seen.pods))
        and all(
            group.running >= max(wanted[name], group.min)
            for name, group in seen.facts.groups.items()
        )
        and status.at("jobDeploymentStatus").text in ("", "Running")
        and not status.at("pendingServiceStatus", "rayClusterName").text
        and all(state == "RUNNING" for state, _ in seen.facts.applications.values())
    )


def _missing_pods(seen: Observation) -> Obstacle | None:
    if not (seen.cluster and _expects_pods(seen)):
        return None
    absent = [] if seen.head else ["the head"]
    for name, group in seen.facts.groups.items():
        if group.running + group.starting < group.min:
            absent.append(f"group {name}")
    if not absent:
        return None
    cause = f"pods are missing for {listed(absent)}."
    if is_new(seen.cluster):
        return Obstacle("progress", cause)
    return Obstacle("stuck", cause, pending_reasons.CHECK_OPERATOR)


def _unexplained(current: Json, seen: Observation) -> Obstacle | None:
    if seen.workload.is_ready:
        return None
    verdict = condition(current, "Ready") or condition(current, "HeadPodReady")
    cause = (
        f"KubeRay reports that it is not ready: {verdict.get('message') or 'it gives no reason'}"
    )
    head_since = condition(seen.head, "Ready").get("lastTransitionTime")
    if is_new(current) or (head_since and seconds_since(head_since) < _SERVE_SECONDS):
        return Obstacle("progress", cause)
    return Obstacle("stuck", cause, pending_reasons.CHECK_OPERATOR)


def _label(pod: Json, key: str) -> object:
    return dig(pod, "metadata", "labels", f"ray.io/{key}")
