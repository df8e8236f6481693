"""A workload on Kubernetes, and the cluster that it runs on now."""

import asyncio
import base64
import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import CommandError
from pulumi_ray.core.problems import listed
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import UNLIMITED
from pulumi_ray.kubernetes.labels import WORKLOAD
from pulumi_ray.kubernetes.workloads import pending_reasons
from pulumi_ray.live.cluster import Autoscaler, Status, Workers
from pulumi_ray.live.programs import Command, read_output
from pulumi_ray.upstream.kinds import API_VERSION, CLUSTER, JOB, KINDS

_CLUSTER_NAMES = (
    ("rayClusterName",),
    ("activeServiceStatus", "rayClusterName"),
    ("pendingServiceStatus", "rayClusterName"),
)
_STARTUP_MINUTES = 20
_KUBECTL_FIX = "Check that kubectl reaches this cluster, and that you may read its namespace."


class Kubectl:
    """Reads one namespace through kubectl, and so with the login that its user has."""

    def __init__(self, flags: Sequence[str], namespace: str) -> None:
        self.argv = ["kubectl", *flags, f"--namespace={namespace}"]

    def __call__(self, *words: str) -> str:
        return read_output([*self.argv, "--request-timeout=15s", *words], _KUBECTL_FIX)

    def get_one(self, resource: str, name: str) -> Json | None:
        text = self("get", resource, name, "--ignore-not-found", "--output=json")
        return json.loads(text) if text else None

    def get_all(self, resource: str, labels: str = "", fields: str = "") -> list[Json]:
        selectors = (f"--selector={labels}", f"--field-selector={fields}")
        return list(json.loads(self("get", resource, *selectors, "--output=json"))["items"])

    # These two make it a `pending_reasons.Reader`.

    async def get(self, api_version: str, kind: str, name: str, _: str | None, /) -> Json | None:
        return self.get_one(_resource_name(api_version, kind), name)

    async def find(
        self, api_version: str, kind: str, _: str | None, /, **selectors: str
    ) -> list[Json]:
        labels, fields = (selectors.get(f"{by}_selector", "") for by in ("label", "field"))
        return self.get_all(_resource_name(api_version, kind), labels, fields)


def _resource_name(api_version: str, kind: str) -> str:
    """Return kubectl's name for a kind. The group tells schedulers' PodGroups apart."""
    group = api_version.rpartition("/")[0]
    return f"{kind.lower()}.{group}" if group else kind.lower()


class KubernetesCluster:
    def __init__(self, connection: Json, flags: list[str]) -> None:
        self._kubectl = Kubectl(flags, connection["namespace"])
        self._kind, self._name = KINDS[connection["kind"]], connection["name"]
        self._port = int(connection["dashboard_port"])

    def status(self) -> Status:
        if not (workload := self._workload):
            if self._kind.is_scheduled and self._get(self._kind.name, self._name):
                return Status("none", notes=["The scheduled job has not run yet."])
            gone = (
                f"The {self._kind} is not on the cluster that `{shlex.join(self._kubectl.argv)}` "
                "reaches. If that is the stack's cluster, run pulumi up --refresh."
            )
            return Status("lost", faults=[gone])
        specs = Located(self._cluster).at("spec", "workerGroupSpecs").items
        groups = {spec.at("groupName").text: self._count(spec) for spec in specs}
        if dig(workload, "spec", "suspend"):
            return Status("suspended", groups=groups)
        status = Status("none", groups=groups)
        if self._head:
            has_exited = dig(self._head, "status", "phase") in ("Failed", "Succeeded")
            is_ready = pending_reasons.is_ready(self._head)
            status.head = "lost" if has_exited else "running" if is_ready else "starting"
            status.autoscaler = self._autoscaler(self._head)
        if dig(workload, "status", "jobStatus") == "SUCCEEDED":
            status.notes.append("The job has succeeded.")
        elif not self._is_settled(workload, specs):
            cause = asyncio.run(pending_reasons.pending_reason(self._kubectl, workload))
            if not cause or isinstance(cause, pending_reasons.Progress):
                cause = next(self._stuck_pods(specs), cause)
            else:
                status.reported_service = _first_failing_application(workload)
            if cause:
                is_transient = isinstance(cause, pending_reasons.Progress)
                (status.notes if is_transient else status.faults).append(
                    cause[0].upper() + cause[1:]
                )
            status.faults += self._failed_container_log()
        return status

    def _stuck_pods(self, groups: list[Located]) -> Iterator[str]:
        """Describe the pods that an update would keep waiting for, since KubeRay may fix them."""
        for pod in map(Located, self._pods):
            name, state = pod.at("metadata", "name").text, pod.at("status")
            if state.at("phase").text == "Failed":
                yield f"pod {name} failed ({state.at('reason').text}). {state.at('message').text}"
            elif (minutes := pending_reasons.minutes_unready(pod.value)) > _STARTUP_MINUTES:
                yield f"pod {name} has not been ready for {minutes} minutes."
        missing = [] if self._head or not self._cluster else ["the head"]
        for group in groups:
            count = self._count(group)
            if count["running"] + count["starting"] < count["min"]:
                missing.append(f"group {group.at('groupName').text}")
        if missing:
            yield f"pods are missing for {listed(missing)}. Check that KubeRay's operator runs."

    def token(self) -> str | None:
        variable = Located(self._container).at("env").by_name.get("RAY_AUTH_TOKEN")
        if not variable or not (source := variable.at("valueFrom", "secretKeyRef").value):
            return variable.at("value").text if variable else None
        if not (
            encoded := dig(self._kubectl.get_one("secret", source["name"]), "data", source["key"])
        ):
            cause = f"The Secret {source['name']} has no token under the key {source['key']}"
            raise CommandError(cause, "Restore it.")
        return base64.b64decode(encoded).decode().strip()

    def forward_command(self, local_port: int) -> Command:
        pod, ports = self._running_head["metadata"]["name"], f"{local_port}:{self._port}"
        return Command([*self._kubectl.argv, "port-forward", f"pod/{pod}", ports])

    def shell_command(self) -> Command:
        pod, container = self._running_head["metadata"]["name"], self._container["name"]
        flags = ["--stdin", "--tty"] if sys.stdin.isatty() else ["--stdin"]
        flags.append(f"--container={container}")
        return Command([*self._kubectl.argv, "exec", *flags, pod, "--", "bash"])

    def _get(self, kind: str, name: str) -> Json | None:
        return self._kubectl.get_one(_resource_name(API_VERSION, kind), name)

    @cached_property
    def _workload(self) -> Json | None:
        """The workload, or the latest run of a scheduled job."""
        if not self._kind.is_scheduled:
            return self._get(self._kind.name, self._name)
        selector = f"ray.io/cronjob-name={self._name}"
        runs = self._kubectl.get_all(_resource_name(API_VERSION, JOB.name), selector)
        return max(runs, key=lambda run: run["metadata"]["creationTimestamp"], default=None)

    @cached_property
    def _cluster(self) -> Json | None:
        if not self._kind.makes_cluster:
            return self._workload
        name = next(filter(None, (dig(self._workload, "status", *at) for at in _CLUSTER_NAMES)), "")
        return self._get(CLUSTER.name, name) if name else None

    @cached_property
    def _pods(self) -> list[Json]:
        name = dig(self._cluster, "metadata", "name")
        return self._pods_with(f"ray.io/cluster={name},ray.io/is-ray-node=yes") if name else []

    def _pods_with(self, labels: str) -> list[Json]:
        pods = self._kubectl.get_all("pod", labels)
        return [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]

    @cached_property
    def _head(self) -> Json | None:
        return next((pod for pod in self._pods if _label(pod, "node-type") == "head"), None)

    @cached_property
    def _running_head(self) -> Json:
        if not self._head or dig(self._head, "status", "phase") != "Running":
            cause = f"The {self._kind} {self._name} has no running head"
            raise CommandError(cause, "To see why, run `pulumi-ray status`.")
        return self._head

    @property
    def _container(self) -> Json:
        return dict(self._running_head["spec"]["containers"][0])

    def _count(self, group: Located) -> Workers:
        pods = [pod for pod in self._pods if _label(pod, "group") == group.at("groupName").text]
        running, hosts = sum(map(pending_reasons.is_ready, pods)), group.at("numOfHosts").number(1)
        limit = group.at("maxReplicas").number(UNLIMITED)
        return Workers(
            running=running,
            starting=len(pods) - running,
            min=group.at("minReplicas").number(0) * hosts,
            max=None if limit == UNLIMITED else limit * hosts,
        )

    def _autoscaler(self, head: Json) -> Autoscaler:
        if not dig(self._cluster, "spec", "enableInTreeAutoscaling"):
            return "off"
        sidecar = Located(head).at("status", "containerStatuses").by_name.get("autoscaler")
        if sidecar and sidecar.at("state", "running"):
            return "working"
        return "failing" if sidecar and _has_failed(sidecar) else "unknown"

    def _is_settled(self, workload: Json, groups: list[Located]) -> bool:
        """Return whether everything is running. If so, its old warning events no longer apply."""
        status = Located(workload).at("status")
        return (
            bool(self._head)
            and all(map(pending_reasons.is_ready, self._pods))
            and all(
                self._count(group)["running"] >= group.at("replicas").number(0) for group in groups
            )
            and status.at("jobDeploymentStatus").text in ("", "Running")
            and not status.at("pendingServiceStatus", "rayClusterName").text
            and all(
                application["status"] == "RUNNING"
                for application in pending_reasons.applications(workload).values()
            )
        )

    def _failed_container_log(self) -> Iterator[str]:
        """Yield the end of the log of the first container that is down after a failure."""
        label = dig(self._workload, "metadata", "labels", WORKLOAD)
        for pod in map(Located, self._pods_with(f"{WORKLOAD}={label}")):
            keys = ("initContainerStatuses", "containerStatuses")
            containers = (item for key in keys for item in pod.at("status", key).items)
            for failed in filter(_has_failed, containers):
                name, container = pod.at("metadata", "name").text, failed.at("name").text
                with suppress(CommandError):
                    log = self._kubectl("logs", name, f"--container={container}", "--tail=20")
                    yield f"Container {container} of pod {name} last wrote:\n{log.rstrip()}"
                return


def _first_failing_application(workload: Json) -> tuple[str, str] | None:
    """Return the name and the status of the application that `pending_reason` describes."""
    for name, application in pending_reasons.applications(workload).items():
        if application.get("status") in pending_reasons.FAILING:
            return name, application["status"]
    return None


def _has_failed(container: Located) -> bool:
    terminated = container.at("state", "terminated") or container.at("lastState", "terminated")
    return bool(terminated.at("exitCode").integer) and not container.at("state", "running")


def _label(pod: Json, key: str) -> object:
    return dig(pod, "metadata", "labels", f"ray.io/{key}")
