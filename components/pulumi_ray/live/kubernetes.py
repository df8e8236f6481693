"""A workload on Kubernetes, and the cluster that it runs on now."""

import asyncio
import base64
import json
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import CommandError
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes.status import event_time
from pulumi_ray.kubernetes.workloads import job_runs, pending_reasons
from pulumi_ray.kubernetes.workloads.observation import Observation, missing, observe
from pulumi_ray.live.cluster import Autoscaler, Status
from pulumi_ray.live.programs import Command, read_output
from pulumi_ray.remote.shared.facts import Loss, Run
from pulumi_ray.upstream.kinds import API_VERSION, KINDS

_JSON = ("--output=json", "--show-managed-fields")  # which say who has suspended a workload
_POD_ENDINGS = (
    "Evicted",
    "Evict",
    "Preempted",
    "Disrupted",
    "TaintManagerEviction",
    "NodeNotReady",
)
_KUBECTL_FIX = "Check that kubectl reaches this cluster, and that you may read its namespace."


class Kubectl:
    """Reads one namespace through kubectl, and so with the login that its user has."""

    def __init__(self, flags: Sequence[str], namespace: str) -> None:
        self.argv = ["kubectl", *flags, f"--namespace={namespace}"]

    def __call__(self, *words: str) -> str:
        return read_output([*self.argv, "--request-timeout=15s", *words], _KUBECTL_FIX)

    def get_one(self, resource: str, name: str) -> Json | None:
        text = self("get", resource, name, "--ignore-not-found", *_JSON)
        return json.loads(text) if text else None

    def get_all(self, resource: str, labels: str = "", fields: str = "") -> list[Json]:
        selectors = (f"--selector={labels}", f"--field-selector={fields}")
        return list(json.loads(self("get", resource, *selectors, *_JSON))["items"])

    # These two make it a `Reader`.

    async def get(self, api_version: str, kind: str, name: str, _: str | None, /) -> Json | None:
        return self.get_one(resource_name(api_version, kind), name)

    async def find(
        self, api_version: str, kind: str, _: str | None, /, **selectors: str
    ) -> list[Json]:
        labels, fields = (selectors.get(f"{by}_selector", "") for by in ("label", "field"))
        return self.get_all(resource_name(api_version, kind), labels, fields)


def resource_name(api_version: str, kind: str) -> str:
    """Return kubectl's name for a kind. The group tells schedulers' PodGroups apart."""
    group = api_version.rpartition("/")[0]
    return f"{kind.lower()}.{group}" if group else kind.lower()


class KubernetesCluster:
    def __init__(self, connection: Json, flags: list[str]) -> None:
        self.kubectl = Kubectl(flags, connection["namespace"])
        self._kind, self._name = KINDS[connection["kind"]], connection["name"]
        self._port = int(connection["dashboard_port"])

    def status(self) -> Status:
        seen = self._seen
        status, workload = Status("none", facts=seen.facts), seen.workload
        if workload.missing_from:
            status.head = "lost"
            self._add_recorded_run(status)
        elif seen.head:
            has_exited = dig(seen.head, "status", "phase") in ("Failed", "Succeeded")
            is_ready = pending_reasons.is_ready(seen.head)
            status.head = "lost" if has_exited else "running" if is_ready else "starting"
            status.autoscaler = self._autoscaler(seen.head)
        elif workload.is_suspended:
            status.head = "suspended"
        if workload.obstacle and workload.obstacle.kind == "broken":
            workload.obstacle = workload.obstacle._replace(output=self._failed_container_log())
        elif workload.runs and workload.runs[0].failure and not workload.is_scheduled:
            name, failure = workload.runs[0]
            workload.runs[0] = Run(name, f"{failure}\n{self._failed_container_log()}".rstrip())
        return status

    def _add_recorded_run(self, status: Status) -> None:
        """A RayJob that has been tidied away is not run again, so it is not missing."""
        if not self._kind.runs_once or self._kind.is_scheduled:
            return
        if record := self.kubectl.get_one("configmap", self._name + job_runs.RECORD_SUFFIX):
            workload, status.head = self._seen.workload, "none"
            workload.missing_from = ""
            status.facts.unread.append("The job's RayJob has been deleted. It is not run again.")
            if failure := dig(record, "metadata", "annotations", job_runs.FAILURE):
                workload.runs = [Run(self._name, failure)]

    def lost_workers(self) -> list[Loss]:
        """A pod that KubeRay has deleted lives on in its events, under a name with its group's."""
        losses, cluster = {}, dig(self._seen.cluster, "metadata", "name")
        events = self.kubectl.get_all("event", fields="involvedObject.kind=Pod")
        for event in sorted(events, key=event_time, reverse=True):
            name, reason = dig(event, "involvedObject", "name") or "", event.get("reason")
            for group in self._seen.facts.groups:
                if reason in _POD_ENDINGS and name.startswith(f"{cluster}-{group}-worker-"):
                    losses[name] = Loss(group, name, f"{reason}: {event.get('message')}")
        for pod in map(Located, self._seen.pods):
            name, statuses = pod.at("metadata", "name").text, pod.at("status", "containerStatuses")
            for end in map(_termination, statuses.items):
                if code := end.at("exitCode").integer:
                    group = pod.at("metadata", "labels", "ray.io/group").text
                    losses[name] = Loss(group, name, f"{end.at('reason').text}, with status {code}")
        return [*losses.values()]

    def token(self) -> str | None:
        variable = Located(self._container).at("env").by_name.get("RAY_AUTH_TOKEN")
        if not variable or not (source := variable.at("valueFrom", "secretKeyRef").value):
            return variable.at("value").text if variable else None
        if not (
            encoded := dig(self.kubectl.get_one("secret", source["name"]), "data", source["key"])
        ):
            cause = f"The Secret {source['name']} has no token under the key {source['key']}"
            raise CommandError(cause, "Restore it.")
        return base64.b64decode(encoded).decode().strip()

    def forward_command(self, local_port: int) -> Command:
        pod, ports = self._running_head["metadata"]["name"], f"{local_port}:{self._port}"
        return Command([*self.kubectl.argv, "port-forward", f"pod/{pod}", ports])

    def shell_command(self) -> Command:
        pod, container = self._running_head["metadata"]["name"], self._container["name"]
        flags = ["--stdin", "--tty"] if sys.stdin.isatty() else ["--stdin"]
        flags.append(f"--container={container}")
        return Command([*self.kubectl.argv, "exec", *flags, pod, "--", "bash"])

    @cached_property
    def _seen(self) -> Observation:
        kubectl, kind = self.kubectl, self._kind
        if live := kubectl.get_one(resource_name(API_VERSION, kind.name), self._name):
            return asyncio.run(observe(kubectl, kind, live))
        return missing(kind, f"the cluster that `{shlex.join(kubectl.argv)}` reaches")

    @cached_property
    def _running_head(self) -> Json:
        if not (head := self._seen.head) or dig(head, "status", "phase") != "Running":
            cause = f"The {self._kind} {self._name} has no running head"
            raise CommandError(cause, "To see why, run `pulumi-ray status`.")
        return head

    @property
    def _container(self) -> Json:
        return dict(self._running_head["spec"]["containers"][0])

    def _autoscaler(self, head: Json) -> Autoscaler:
        if not dig(self._seen.cluster, "spec", "enableInTreeAutoscaling"):
            return "off"
        sidecar = Located(head).at("status", "containerStatuses").by_name.get("autoscaler")
        if sidecar and sidecar.at("state", "running"):
            return "working"
        return "failing" if sidecar and _has_failed(sidecar) else "unknown"

    def _failed_container_log(self) -> str:
        """Return the end of the log of the first container that is down after a failure."""
        for pod in map(Located, self._seen.pods):
            keys = ("initContainerStatuses", "containerStatuses")
            containers = (item for key in keys for item in pod.at("status", key).items)
            for failed in filter(_has_failed, containers):
                name, container = pod.at("metadata", "name").text, failed.at("name").text
                with suppress(CommandError):
                    log = self.kubectl("logs", name, f"--container={container}", "--tail=20")
                    return f"Container {container} of pod {name} last wrote:\n{log.rstrip()}"
        return ""


def _termination(container: Located) -> Located:
    return container.at("state", "terminated") or container.at("lastState", "terminated")


def _has_failed(container: Located) -> bool:
    has_error = bool(_termination(container).at("exitCode").integer)
    return has_error and not container.at("state", "running")
