"""A workload on Kubernetes, and the cluster that it runs on now."""

import asyncio
import base64
import shlex
import sys
from collections.abc import Iterator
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
from pulumi_ray.live.kubectl import Kubectl, resource_of
from pulumi_ray.live.programs import Command
from pulumi_ray.upstream.kinds import API_VERSION, CLUSTER, JOB, KINDS

_CLUSTER_NAMES = (
    ("rayClusterName",),
    ("activeServiceStatus", "rayClusterName"),
    ("pendingServiceStatus", "rayClusterName"),
)
_STARTUP_MINUTES = 20


class KubernetesCluster:
    def __init__(self, connection: Json, flags: list[str]) -> None:
        self._kubectl = Kubectl(flags, connection["namespace"])
        self._kind, self._name = KINDS[connection["kind"]], connection["name"]
        self._port = int(connection["dashboard_port"])

    def status(self) -> Status:
        if not (workload := self._workload):
            if self._kind.is_scheduled and self._get(self._kind.name, self._name):
                return Status("none", notes=["It has had no run yet."])
            gone = (
                f"The {self._kind} is not on the cluster that `{shlex.join(self._kubectl.argv)}` "
                "reaches. If that is the stack's cluster, run pulumi up --refresh."
            )
            return Status("lost", faults=[gone])
        specs = Located(self._cluster).at("spec", "workerGroupSpecs").items
        groups = {each.at("groupName").text: self._count(each) for each in specs}
        if dig(workload, "spec", "suspend"):
            return Status("suspended", groups=groups)
        status = Status("none", groups=groups)
        if self._head:
            has_ended = dig(self._head, "status", "phase") in ("Failed", "Succeeded")
            is_ready = pending_reasons.is_ready(self._head)
            status.head = "lost" if has_ended else "running" if is_ready else "starting"
            status.autoscaler = self._autoscaler(self._head)
        if dig(workload, "status", "jobStatus") == "SUCCEEDED":
            status.notes.append("The job has succeeded.")
        elif not self._is_settled(workload, specs):
            cause = asyncio.run(pending_reasons.pending_reason(self._kubectl, workload))
            if not cause or isinstance(cause, pending_reasons.Progress):
                cause = next(self._shortfalls(specs), cause)
            if cause:
                passes = isinstance(cause, pending_reasons.Progress)
                (status.notes if passes else status.faults).append(cause[0].upper() + cause[1:])
            status.faults += self._last_words()
        return status

    def _shortfalls(self, groups: list[Located]) -> Iterator[str]:
        """What an update would go on waiting for, since KubeRay may yet mend it."""
        for pod in map(Located, self._pods):
            name, state = pod.at("metadata", "name").text, pod.at("status")
            if state.at("phase").text == "Failed":
                yield f"pod {name} ended ({state.at('reason').text}). {state.at('message').text}"
            elif (minutes := pending_reasons.minutes_unready(pod.value)) > _STARTUP_MINUTES:
                yield f"pod {name} has not been ready for {minutes} minutes."
        lacking = [] if self._head or not self._cluster else ["the head"]
        for each in groups:
            count = self._count(each)
            if count["running"] + count["starting"] < count["min"]:
                lacking.append(f"group {each.at('groupName').text}")
        if lacking:
            yield f"pods are missing for {listed(lacking)}. See whether KubeRay's operator runs."

    def token(self) -> str | None:
        variable = Located(self._container).at("env").by_name.get("RAY_AUTH_TOKEN")
        if not variable or not (source := variable.at("valueFrom", "secretKeyRef").value):
            return variable.at("value").text if variable else None
        if not (encoded := dig(self._kubectl.one("secret", source["name"]), "data", source["key"])):
            raise CommandError(f"the Secret {source['name']} has lost its token", "Put it back.")
        return base64.b64decode(encoded).decode().strip()

    def forwarding(self, local_port: int) -> Command:
        pod, ports = self._running_head["metadata"]["name"], f"{local_port}:{self._port}"
        return Command([*self._kubectl.argv, "port-forward", f"pod/{pod}", ports])

    def shell(self) -> Command:
        pod, container = self._running_head["metadata"]["name"], self._container["name"]
        flags = ("--stdin", *["--tty"] * sys.stdin.isatty(), f"--container={container}")
        return Command([*self._kubectl.argv, "exec", *flags, pod, "--", "bash"])

    def _get(self, kind: str, name: str) -> Json | None:
        return self._kubectl.one(resource_of(API_VERSION, kind), name)

    @cached_property
    def _workload(self) -> Json | None:
        """For a scheduled job, its latest run."""
        if not self._kind.is_scheduled:
            return self._get(self._kind.name, self._name)
        selector = f"ray.io/cronjob-name={self._name}"
        runs = self._kubectl.all(resource_of(API_VERSION, JOB.name), selector)
        return max(runs, key=lambda each: each["metadata"]["creationTimestamp"], default=None)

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
        found = self._kubectl.all("pod", labels)
        return [each for each in found if not each["metadata"].get("deletionTimestamp")]

    @cached_property
    def _head(self) -> Json | None:
        return next((each for each in self._pods if _label(each, "node-type") == "head"), None)

    @cached_property
    def _running_head(self) -> Json:
        if not self._head or dig(self._head, "status", "phase") != "Running":
            cause = f"the {self._kind} {self._name} has no running head"
            raise CommandError(cause, "To see why, run `pulumi-ray status`.")
        return self._head

    @property
    def _container(self) -> Json:
        return dict(self._running_head["spec"]["containers"][0])

    def _count(self, group: Located) -> Workers:
        own = [each for each in self._pods if _label(each, "group") == group.at("groupName").text]
        running, hosts = sum(map(pending_reasons.is_ready, own)), group.at("numOfHosts").number(1)
        most = group.at("maxReplicas").number(UNLIMITED)
        return Workers(
            running=running,
            starting=len(own) - running,
            min=group.at("minReplicas").number(0) * hosts,
            max=None if most == UNLIMITED else most * hosts,
        )

    def _autoscaler(self, head: Json) -> Autoscaler:
        if not dig(self._cluster, "spec", "enableInTreeAutoscaling"):
            return "off"
        sidecar = Located(head).at("status", "containerStatuses").by_name.get("autoscaler")
        if sidecar and sidecar.at("state", "running"):
            return "working"
        return "failing" if sidecar and _has_failed(sidecar) else "unknown"

    def _is_settled(self, workload: Json, groups: list[Located]) -> bool:
        """If so, an old warning is no longer about it."""
        status = Located(workload).at("status")
        return (
            bool(self._head)
            and all(map(pending_reasons.is_ready, self._pods))
            and all(
                self._count(each)["running"] >= each.at("replicas").number(0) for each in groups
            )
            and status.at("jobDeploymentStatus").text in ("", "Running")
            and not status.at("pendingServiceStatus", "rayClusterName").text
            and all(
                each["status"] == "RUNNING"
                for each in pending_reasons.applications(workload).values()
            )
        )

    def _last_words(self) -> Iterator[str]:
        """The end of the log of the first container that is down after a failure."""
        label = dig(self._workload, "metadata", "labels", WORKLOAD)
        for pod in map(Located, self._pods_with(f"{WORKLOAD}={label}")):
            keys = ("initContainerStatuses", "containerStatuses")
            containers = (each for key in keys for each in pod.at("status", key).items)
            for each in filter(_has_failed, containers):
                name, container = pod.at("metadata", "name").text, each.at("name").text
                with suppress(CommandError):
                    log = self._kubectl("logs", name, f"--container={container}", "--tail=20")
                    yield f"Container {container} of pod {name} last wrote:\n{log.rstrip()}"
                return


def _has_failed(container: Located) -> bool:
    ended = container.at("state", "terminated") or container.at("lastState", "terminated")
    return bool(ended.at("exitCode").integer) and not container.at("state", "running")


def _label(pod: Json, key: str) -> object:
    return dig(pod, "metadata", "labels", f"ray.io/{key}")
