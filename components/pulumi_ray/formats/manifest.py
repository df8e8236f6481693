"""Views of KubeRay and Volcano manifests."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.yaml_dialects import KUBERNETES, RAY
from pulumi_ray.formats import shell
from pulumi_ray.formats.cluster_context import ClusterContext, is_queue
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.ray_start import Flag, Start, flags_in
from pulumi_ray.upstream import images, kinds, volcano
from pulumi_ray.upstream.kinds import KINDS, Kind
from pulumi_ray.upstream.listeners import DEFAULT_PORTS
from pulumi_ray.upstream.names import Name
from pulumi_ray.upstream.ray_start_flags import VALUED_BOOLEANS

PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
INCREMENTAL = "NewClusterWithIncrementalUpgrade"
UNLIMITED = 2**31 - 1
QUEUE_LABEL_PATH: KeyPath = ("metadata", "labels", volcano.QUEUE_LABEL)


@dataclass(frozen=True)
class Manifest:
    """Any Kubernetes object."""

    root: Located


@dataclass(frozen=True)
class Group:
    """The head group or a worker group."""

    spec: Located
    stated_version: str | None
    is_head: bool = False

    @property
    def name(self) -> str:
        return "the head" if self.is_head else f"worker group {self.spec.at('groupName').text}"

    @property
    def pod(self) -> Located:
        return self.spec.at("template", "spec")

    @property
    def container(self) -> Located:
        """KubeRay takes the first container for Ray's."""
        return self.pod.at("containers", 0)

    @property
    def sidecars(self) -> list[Located]:
        return self.pod.at("containers").items[1:]

    @property
    def sidecar_ports(self) -> list[Located]:
        ports = (port for sidecar in self.sidecars for port in sidecar.at("ports").items)
        return [port.at("containerPort") for port in ports]

    @property
    def sets_auth(self) -> bool:
        """Whether the group's own variables tell Ray how to authenticate."""
        return any(name.startswith("RAY_AUTH_") for name in self.env)

    def parameter(self, flag: str) -> Located:
        return self.spec.at("rayStartParams", flag)

    @property
    def image(self) -> Located:
        return self.container.at("image")

    @property
    def ray_version(self) -> str | None:
        """The version that runs: the image's if its tag tells, else `rayVersion`."""
        return images.ray_version(self.image.text) or self.stated_version

    @cached_property
    def env(self) -> dict[str, Located]:
        return self.container.at("env").by_name

    @cached_property
    def declared_ports(self) -> dict[str, Located]:
        """The numbers of the Ray container's ports, by name."""
        ports = self.container.at("ports").by_name
        return {name: port.at("containerPort") for name, port in ports.items()}

    def amount(self, resource: str) -> Located:
        """Returns the limit, or else the request, in the order in which KubeRay looks."""
        resources = self.container.at("resources")
        return resources.at("limits", resource) or resources.at("requests", resource)

    @cached_property
    def start(self) -> Start:
        parameters = self.spec.at("rayStartParams")
        flags = [flag for entry in parameters.entries.items() for flag in _flags(*entry)]
        values = {name: variable.at("value") for name, variable in self.env.items()}
        # KubeRay leaves a command alone that starts Ray itself.
        words = (word.text for key in ("command", "args") for word in self.container.at(key).items)
        generated = "ray start" not in " ".join(words)
        path, version = parameters.path, self.ray_version
        return Start(self.name, self.is_head, flags, path, version, values, True, generated)

    @property
    def min_replicas(self) -> int:
        return self.spec.at("minReplicas").number(0)

    @property
    def max_replicas(self) -> int:
        return self.spec.at("maxReplicas").number(UNLIMITED)

    @property
    def hosts(self) -> int:
        return self.spec.at("numOfHosts").number(1)


def _flags(name: str, value: Located) -> list[Flag]:
    """KubeRay pastes a start parameter into a shell command, with no quotes."""
    if value.text.lower() in ("true", "false") and name not in VALUED_BOOLEANS:
        return [Flag(name, None, value.path)] if value.is_true else []
    try:
        commands = list(shell.commands(f"--{name}={unescape_dollars(value.text)}"))
    except shell.ShellSyntaxError:
        return [Flag("", value.text, value.path)]
    cut_off = [Flag("", command[0].text, value.path) for command in commands[1:]]
    return [flag._replace(path=value.path) for flag in flags_in(commands[0], value)] + cut_off


def unescape_dollars(text: str) -> str:
    """Replaces `$$` with `$`, as Kubernetes does in a variable's value or an argument."""
    return text.replace("$$", "$")


@dataclass(frozen=True)
class Workload:
    """An object of one of the `KINDS`."""

    root: Located
    context: ClusterContext

    @property
    def kind(self) -> Kind:
        return KINDS[self.root.at("kind").text]

    @property
    def name(self) -> str:
        return self.root.at("metadata", "name").text

    @property
    def own_name(self) -> Name | None:
        """The name to validate, or None if the API server generates it."""
        if self.root.at("metadata", "generateName"):
            return None
        kind = self.kind
        return Name(self.name, f"a {kind}", kind.longest_name, "KubeRay", ("metadata", "name"))

    @property
    def body(self) -> Located:
        """The workload's `spec`, or the job template of a RayCronJob."""
        return self.root.at(*self.kind.body_path)

    @cached_property
    def cluster(self) -> Located:
        return self.root.at(*self.kind.cluster_path)

    @cached_property
    def head(self) -> Group:
        return Group(self.cluster.at("headGroupSpec"), self.stated_version, is_head=True)

    @cached_property
    def workers(self) -> list[Group]:
        specs = self.cluster.at("workerGroupSpecs").items
        return [Group(spec, self.stated_version) for spec in specs]

    @cached_property
    def groups(self) -> list[Group]:
        """The groups that have a container. A job on someone else's cluster has none."""
        return [group for group in (self.head, *self.workers) if group.container]

    @property
    def autoscales(self) -> bool:
        return self.cluster.at("enableInTreeAutoscaling").is_true

    @property
    def asks_for_token(self) -> bool:
        return self.cluster.at("authOptions", "mode").text == "token"

    @property
    def submission_mode(self) -> str:
        return self.body.at("submissionMode").text or "K8sJobMode"

    @property
    def submitter(self) -> Located:
        """The container that a job has in place of KubeRay's own submitter."""
        return self.body.at("submitterPodTemplate", "spec", "containers", 0)

    @property
    def upgrades_incrementally(self) -> bool:
        return self.root.at("spec", "upgradeStrategy", "type").text == INCREMENTAL

    @cached_property
    def stated_version(self) -> str | None:
        field = self.cluster.at("rayVersion")
        match = re.match(r"v?(\d{1,4}\.\d{1,4}(\.\d{1,4})?)", field.text, re.ASCII)
        return match[1] if match and isinstance(field.value, str) else None

    @property
    def ray_version(self) -> str | None:
        return self.head.ray_version

    @cached_property
    def serve_config(self) -> Located:
        text = self.root.at("spec", "serveConfigV2")
        try:
            return text.parsed()
        except yaml_reader.YamlError:
            return Located(None, text.path)

    @property
    def serve_port(self) -> int | None:
        """The port on which a service's proxies listen."""
        port = self.serve_config.at("http_options", "port").number(DEFAULT_PORTS["serve"])
        return port if self.kind.serves and self.serve_config else None

    @property
    def under_volcano(self) -> bool:
        if self.context.volcano is not None:
            return self.context.volcano
        scheduler = self.root.at("metadata", "labels", "ray.io/scheduler-name")
        return bool(self.queue) or scheduler.text == "volcano"

    @property
    def queue(self) -> Located:
        return self.root.at(*QUEUE_LABEL_PATH)


@dataclass(frozen=True)
class Queue:
    """A Volcano queue."""

    root: Located
    context: ClusterContext

    @property
    def name(self) -> str:
        return self.root.at("metadata", "name").text


def workload_or_queue(document: Json, context: ClusterContext) -> Workload | Queue | None:
    root = Located(document)
    if root.at("apiVersion").text.startswith(f"{kinds.GROUP}/") and root.at("kind").text in KINDS:
        return Workload(root, context)
    return Queue(root, context) if is_queue(document) else None


def queue_ancestry(name: str, queues: Mapping[str, Located]) -> dict[str, Located]:
    """Returns a queue and its ancestors, nearest first, as far as they are known."""
    ancestry: dict[str, Located] = {}
    while name and name in queues and name not in ancestry:
        ancestry[name] = queues[name]
        name = queues[name].at("spec", "parent").text
    return ancestry


def child_queues(name: str, queues: Mapping[str, Located]) -> dict[str, Located]:
    parents = {key: queue.at("spec", "parent").text for key, queue in queues.items()}
    return {key: queues[key] for key, parent in parents.items() if name and parent == name}


def misplaced_ray_container(group: Group) -> Located | None:
    """Returns the container that looks most like Ray's, unless that is the first."""

    def likeness(container: Located) -> tuple[bool, bool]:
        named = container.at("name").text in ("ray", "ray-head", "ray-worker")
        return named, images.is_ray(container.at("image").text)

    best = max(group.pod.at("containers").items, key=likeness, default=group.container)
    return best if best.path != group.container.path else None


def parse_embedded_yaml(spec: Located, key: str) -> Located:
    """Parses a field's YAML text as the job's submitter does. Raises `YamlError`."""
    submitter = spec.at("submitterPodTemplate", "spec", "containers").by_name.get("submitter")
    is_ours = submitter is not None and "JOB" in submitter.at("env").by_name
    return spec.at(key).parsed(RAY if is_ours else KUBERNETES)
