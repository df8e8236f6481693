"""The settings of a workload's pods."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.quantity import amount
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.kubernetes.types import (
    Cpu,
    DnsLabel,
    InstanceType,
    Memory,
    ObjectName,
    OptionalName,
)
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.ports import PortRange, Ports
from pulumi_ray.settings.shared import Labels, Node, Probes, Scaled, StartParams
from pulumi_ray.settings.types import (
    ContainerImage,
    Count,
    OptionalText,
    Positive,
    Raw,
    Text,
    Value,
    VariableName,
    matches_pattern,
)
from pulumi_ray.upstream import gpus, karpenter
from pulumi_ray.upstream.listeners import CLUSTER_WIDE, RESERVED_ON_WORKERS, free_port

AcceleratorType = Annotated[
    str,
    matches_pattern(r"[A-Za-z0-9][\w.-]{0,61}[A-Za-z0-9]", "a model of GPU", "Write it like L4."),
]


class SecretKey(Spec):
    """One key of a Secret in the workload's namespace."""

    secret: ObjectName = Field(examples=["my-secret"])
    """The name of the Secret."""
    key: Text = Field(examples=["password"])
    """The key in it."""


class Volume(Spec):
    """A volume, mounted in the Ray container."""

    mount_path: Annotated[str, matches_pattern("/.*", "an absolute path", "Start it with /.")] = (
        Field(examples=["/data"])
    )
    """Where it appears."""
    source: Raw = Field(examples=[{"persistentVolumeClaim": {"claimName": "data"}}])
    """A Kubernetes volume source, such as `{persistentVolumeClaim: {claimName: data}}`."""
    sub_path: OptionalText = None
    """The folder of the volume to mount instead of its root."""
    read_only: bool = False
    """Mount it read-only."""


class Requests(Spec):
    """What a pod reserves, where that is less than its limits. Queues and nodes count this."""

    cpu: Cpu | None = None
    """CPUs. Defaults to the limit."""
    memory: Memory | None = None
    """Memory. Defaults to the limit. A pod that uses more may be evicted from a full node."""
    ephemeral_storage: Memory | None = None
    """Space on the node's disk. Defaults to the limit, if there is one."""


class PodSettings(Spec):
    """What a workload states for all of its pods, and a group for its own."""

    image: ContainerImage | None = None
    """The image. Defaults to Ray's own for `ray_version` and `python_version`."""
    secret_env: dict[VariableName, SecretKey] = {}
    """Environment variables from Secrets."""
    volumes: dict[DnsLabel, Volume] = {}
    """Volumes, by name."""
    node_selector: dict[str, Value] = {}
    """Labels that a node must have."""
    tolerations: list[Raw] = []
    """Kubernetes tolerations."""
    service_account: OptionalName = None
    """An existing service account."""
    priority_class: OptionalName = None
    """An existing priority class. The workload's also ranks its gang in the queue."""
    pull_secrets: list[ObjectName] = []
    """Secrets to pull the image with."""
    host_network: bool = False
    """Use the node's network. Workers then move off the head's ports, so both fit on one node."""
    restricted: bool = True
    """Meet the `restricted` Pod Security level, as user 1000. Off for an image that needs root."""
    pod_labels: Labels = {}
    """Kubernetes labels on each pod, besides those from `tags`."""
    pod_annotations: dict[str, Value] = {}
    """Kubernetes annotations on each pod."""
    start_params: StartParams = {}
    """Extra `ray start` flags, without their dashes. `true` gives a flag with no value."""
    pod_template: Raw = {}
    """Merged over the generated pod template, containers by name. Ray's is named `ray`."""


class Pods(Node, PodSettings):
    """The head pod, or each pod of a worker group."""

    inherits = ("ports", "probes", "env", *PodSettings.model_fields)

    cpu: Cpu = "1"
    """The limit on CPUs, which Ray offers to tasks. It is the request too, by default."""
    memory: Memory = "4Gi"
    """The limit on memory, and by default the request. The object store gets 30% of it."""
    ephemeral_storage: Memory | None = None
    """The limit on the node's disk, for logs and spilled objects. By default the request too."""
    requests: Requests = Requests()
    """Requests below the limits."""
    gpu: Count = 0
    """NVIDIA GPUs."""
    accelerator_type: AcceleratorType | None = None
    """Ray's name for the model of GPU, such as `L4`. By default, that of the nodes it selects."""
    instance_types: list[InstanceType] = []
    """The types of node that may run it. Karpenter buys the cheapest that it can get."""
    probes: Probes = Probes()
    """Health checks that differ from the workload's."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for key in ("cpu", "memory"):
            if not amount(getattr(self, key)):
                yield error(
                    (key,),
                    f"{key} is zero, and Ray's own processes need some.",
                    "Raise it. To keep tasks off a node, set start_params: {num-cpus: 0}.",
                )
        for name in self.env:
            if name in self.secret_env:
                yield error(("env", name), f"{name} is in secret_env too.", "Keep one of the two.")
        yield from _other_gpu_model(self)


@rule("accelerator-type-mismatch")
def _other_gpu_model(pods: Pods) -> Iterator[Problem]:
    """A group's `accelerator_type` is Ray's name for the model on each node that it selects, and
    the group has a `gpu`."""
    selected = [(label, [as_preview(value)]) for label, value in pods.node_selector.items()]
    possible = gpus.possible_models([(karpenter.INSTANCE_TYPE, pods.instance_types), *selected])
    stated = gpus.named_in(pods.accelerator_type or "")
    if not stated:
        return
    if not f"{pods.accelerator_type}-".startswith(f"{stated}-"):  # as A100-80G does
        yield warning(
            ("accelerator_type",),
            f"Ray calls this model {stated}, so work that asks for it would not start the group.",
            f"Write {stated}.",
        )
    if not (pods.gpu or pods.pod_template):
        yield warning(
            ("accelerator_type",),
            f"The pods ask for no GPU, so work that asks for {stated} would find none in them.",
            "Set gpu, or remove accelerator_type.",
        )
    if possible and (others := sorted(possible - {stated})):
        yield warning(
            ("accelerator_type",),
            f"The group's nodes may have {listed(others)}, so work that asks for "
            f"{pods.accelerator_type} would run on another model.",
            "Correct it, or select only nodes that have it, with a group for each model.",
        )


class WorkerPods(Pods, Scaled):
    """A group of identical workers."""

    hosts: Positive = 1
    """Pods in each replica, for work that spans hosts. `min` and `max` count replicas."""
    spot: bool | None = None
    """Only Spot nodes, or with `false` none, by Karpenter's label. On `eks` the default is none."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        selected = self.node_selector.get(karpenter.CAPACITY_TYPE)
        is_known = selected and not isinstance(selected, DeferredText)
        if is_known and self.spot not in (None, selected == karpenter.SPOT):
            message = f"The value {selected} contradicts spot, so no node matches."
            yield error(("node_selector", karpenter.CAPACITY_TYPE), message, "Keep one of the two.")


def split_in_two(ports: PortRange) -> tuple[PortRange, PortRange]:
    middle = (ports.first + ports.last) // 2
    return (
        ports.model_copy(update={"last": middle}),
        ports.model_copy(update={"first": middle + 1}),
    )


def ports_apart_from_head(worker: Ports, head: Ports) -> Ports:
    """Returns a worker's ports, moved so that it can listen on the same host as the head."""
    heads = set(head.numbers().values())
    taken = {*heads, *worker.numbers().values(), *RESERVED_ON_WORKERS.values()}
    moved: dict[str, object] = {}
    for name, port in worker.numbers().items():
        if name not in CLUSTER_WIDE and (port in heads or port in head.worker_range):
            moved[name] = free = free_port(port, taken, [worker.worker_range, head.worker_range])
            taken.add(free)
    if worker.worker_range == head.worker_range:
        moved["worker_range"] = split_in_two(head.worker_range)[1]
    return worker.model_copy(update=moved)
