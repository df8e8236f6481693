"""The logs of a workload on Kubernetes: from its pods, its head, or what a job has recorded."""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from functools import partial

from pulumi_ray.core.data import Json, by_name, dig
from pulumi_ray.core.errors import CommandError
from pulumi_ray.core.problems import listed, suggestion
from pulumi_ray.kubernetes.labels import WORKLOAD
from pulumi_ray.kubernetes.workloads import job_runs, pending_reasons
from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import Cluster
from pulumi_ray.live.kubernetes import Kubectl, resource_name
from pulumi_ray.live.logs import containers, lines
from pulumi_ray.live.logs.lines import HEAD, Lines, Note, Request, first_of
from pulumi_ray.live.logs.ray_files import RayFiles
from pulumi_ray.upstream.kinds import API_VERSION, JOB, KINDS, Kind

_SEE_STATUS = "To see why, run `pulumi-ray status`."
_KEEP_JOBS = "To keep a job's cluster, set clean_up_delay_seconds or keep_failed_head_minutes."


class KubernetesLogs:
    def __init__(
        self,
        kubectl: Kubectl,
        connection: Json,
        open_cluster: Callable[..., AbstractContextManager[Cluster]],
        request: Request,
    ) -> None:
        """`open_cluster` takes changes to the connection, as keywords."""
        self._kubectl, self._open_cluster, self._request = kubectl, open_cluster, request
        self._kind, self._name = KINDS[connection["kind"]], connection["name"]

    def read(self) -> Lines:
        request, kind = self._request, self._kind
        if request.autoscaler:
            return self._autoscaler()
        if request.setup is not None:
            return self._setup(request.setup)
        if kind.is_scheduled:
            return self._run(self._scheduled_run(request.job))
        if kind.runs_once and request.job in (None, self._name):
            return self._run(self._name)
        if kind.runs_once and request.job == dig(self._get(JOB, self._name), "status", "jobId"):
            return self._run(self._name)
        return self._from_head(request.job)

    def _from_head(self, job: str | None, **connection: str) -> Lines:
        with ExitStack() as stack:
            try:
                opened = tunnel.connect(partial(self._open_cluster, **connection))
                files = RayFiles(*stack.enter_context(opened), self._request.follow)
            except CommandError as error:
                where = (
                    "Ray keeps its logs inside its pods, so they go when the pods do. Only a job "
                    "under `jobs` also leaves its output in its submitter's pod."
                )
                raise CommandError(error, "" if self._kind.runs_once else where) from None
            yield from files.serve(job) if self._kind.serves else files.job(job)

    def _scheduled_run(self, wanted: str | None) -> str:
        selector = f"ray.io/cronjob-name={self._name}"
        runs = _newest_first(self._kubectl.get_all(resource_name(API_VERSION, JOB.name), selector))
        names = [run["metadata"]["name"] for run in runs]
        for run in runs:
            if wanted in (None, run["metadata"]["name"]) or wanted == dig(run, "status", "jobId"):
                return str(run["metadata"]["name"])
        if not (wanted and names):
            fix = "It has not run yet, or its runs were deleted with their pods and logs."
            raise CommandError(f"The schedule {self._name} has no run", fix)
        fix = suggestion(wanted, names, f"Its latest: {listed(names[:5])}.")
        raise CommandError(f"The schedule {self._name} has no run {wanted}", fix)

    def _run(self, name: str) -> Lines:
        """Read a RayJob's output. Its submitter has a copy, and outlasts its cluster."""
        if not (run := self._get(JOB, name)):
            yield from self._from_record()
            return
        if self._request.follow and not job_runs.has_ended(run) and not job_runs.has_started(run):
            yield Note(f"Waiting for the job {name} to start.")
            while run and not job_runs.has_ended(run) and not job_runs.has_started(run):
                time.sleep(lines.POLL_SECONDS)
                run = self._get(JOB, name)
        if run and not job_runs.has_ended(run) and not job_runs.has_started(run):
            raise CommandError(f"The job {name} has not started", f"Add --follow. {_SEE_STATUS}")
        yield from first_of(
            partial(self._from_submitters, name),
            partial(self._from_head, dig(run, "status", "jobId"), kind=JOB.name, name=name),
            partial(self._from_status, name),
        )

    def _from_submitters(self, name: str) -> Lines:
        """Read the current try. When following, read each later try too."""
        follow, seen = self._request.follow, set()
        while True:
            run = self._get(JOB, name)
            pods = self._pods(f"job-name={name}")[:1]
            for pod in pods:
                if pod["metadata"]["uid"] not in seen:
                    seen.add(pod["metadata"]["uid"])
                    container = pod["spec"]["containers"][0]["name"]
                    yield from containers.read(self._kubectl, pod, container, follow)
            has_submitter = dig(run, "spec", "submissionMode") in (None, "K8sJobMode")
            if not (follow and run and has_submitter) or job_runs.has_ended(run):
                break
            time.sleep(lines.POLL_SECONDS)
        if not seen:
            cause = f"The job {name} has no submitter's pod, which holds a copy of its output"
            raise CommandError(cause, "Such a pod is deleted with its node.")
        if dig(run, "status", "jobDeploymentStatus") == "Failed":
            yield Note(_describe_failure(name, run).partition(", last available logs")[0])

    def _from_status(self, name: str) -> Lines:
        run = self._get(JOB, name)
        if not run or dig(run, "status", "jobStatus") == "SUCCEEDED" or not job_runs.has_ended(run):
            raise CommandError("Nothing else has the job's output", _KEEP_JOBS)
        yield Note(f"From the RayJob's status, which has only the last lines. {_KEEP_JOBS}")
        yield from _describe_failure(name, run).splitlines()

    def _from_record(self) -> Lines:
        record = self._kubectl.get_one("configmap", self._name + job_runs.RECORD_SUFFIX)
        gone = f"The RayJob {self._name} has been deleted, and with it the pods that had its output"
        if not (failure := dig(record, "metadata", "annotations", job_runs.FAILURE)):
            fix = "With `wait: true`, the last lines of a failure outlast it."
            raise CommandError(gone, fix)
        yield Note(f"{gone}. This is what `pulumi up` recorded of its failure.")
        yield from failure.splitlines()

    def _autoscaler(self) -> Lines:
        head = self._ray_pod(HEAD)
        if "autoscaler" not in (by_name(head["spec"]["containers"]) or {}):
            cause = f"The {self._kind} {self._name} has no autoscaler"
            raise CommandError(cause, "It gets one when a group's `max` is above its `min`.")
        yield from containers.read(self._kubectl, head, "autoscaler", self._request.follow)

    def _setup(self, wanted: str) -> Lines:
        """Read what a pod's init containers, and then `ray start`, have written."""
        pod = self._ray_pod(wanted)
        for container in (*pod["spec"].get("initContainers", ()), pod["spec"]["containers"][0]):
            is_sidecar = container.get("restartPolicy") == "Always"  # which never ends
            follow = self._request.follow and not is_sidecar
            yield from containers.read(self._kubectl, pod, container["name"], follow)

    def _ray_pod(self, wanted: str) -> Json:
        """Return a pod by its name, or the latest of a group. One that is not ready comes first."""
        label = dig(self._get(self._kind, self._name), "metadata", "labels", WORKLOAD)
        pods = self._pods(f"{WORKLOAD}={label},ray.io/is-ray-node=yes") if label else []
        for pod in pods if wanted == HEAD else sorted(pods, key=pending_reasons.is_ready):
            if wanted in (pod["metadata"]["name"], _group(pod)):
                return pod
            if not wanted and _group(pod) != HEAD:
                return pod
        cause = (
            f"The {self._kind} {self._name} has no pod for {wanted or 'a worker'}, and a pod's "
            "logs are deleted with it"
        )
        if groups := sorted({_group(pod) for pod in pods}):
            raise CommandError(cause, f"Give --setup {listed(groups, 'or')}. {_SEE_STATUS}")
        raise CommandError(cause, _KEEP_JOBS if self._kind.runs_once else _SEE_STATUS)

    def _get(self, kind: Kind, name: str) -> Json | None:
        return self._kubectl.get_one(resource_name(API_VERSION, kind.name), name)

    def _pods(self, labels: str) -> list[Json]:
        pods = _newest_first(self._kubectl.get_all("pod", labels))
        return [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]


def _newest_first(objects: Iterable[Json]) -> list[Json]:
    return sorted(objects, key=lambda obj: obj["metadata"]["creationTimestamp"], reverse=True)


def _group(pod: Json) -> str:
    is_head = pending_reasons.is_head(pod)
    return HEAD if is_head else str(pod["metadata"]["labels"].get("ray.io/group"))


def _describe_failure(name: str, run: Json | None) -> str:
    reason, message = (dig(run, "status", key) for key in ("reason", "message"))
    return f"The job {name} has failed ({reason}). {message or ''}".rstrip()
