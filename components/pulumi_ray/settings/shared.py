"""Settings that every kind of cluster has."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, model_validator

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.settings.allow import Allow, PortName, exposure_problems
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.iam import Roles
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.types import (
    Count,
    FlagName,
    FlagValue,
    Positive,
    PythonVersion,
    RayVersion,
    RuleNames,
    Tags,
    Value,
    VariableName,
    matches_pattern,
)
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.listeners import CLUSTER_WIDE, LISTENERS, WORKER_RANGE_FLAGS
from pulumi_ray.upstream.names import LABEL_KEY, LABEL_VALUE

_LABEL_FIX = "Use up to 63 letters, digits, dashes, dots and underscores, as text."
Labels = dict[
    Annotated[str, matches_pattern(LABEL_KEY, "the key of a label", _LABEL_FIX)],
    Annotated[str, matches_pattern(LABEL_VALUE, "the value of a label", _LABEL_FIX)],
]
ResourceName = Annotated[
    str,
    matches_pattern(r"[\w:./-]+", "the name of a resource", "Use letters, digits and _ : . / -."),
]

# The flags and variables that are generated from a setting, each with that setting.
_GENERATED_FLAGS = {
    **{listener.flag: f"ports.{name}" for name, listener in LISTENERS.items() if listener.flag},
    **dict.fromkeys(WORKER_RANGE_FLAGS, "ports.worker_range"),
    "worker-port-list": "ports.worker_range",
    "address": "ports.gcs",
    "resources": "resources",
    "labels": "labels",
}
_GENERATED_VARIABLES = {
    **{
        listener.variable: f"ports.{name}"
        for name, listener in LISTENERS.items()
        if listener.variable
    },
    "RAY_AUTH_MODE": "auth",
    "RAY_AUTH_TOKEN": "token_parameter on EC2, or token_secret on Kubernetes,",
}


def _not_among(generated: Mapping[str, str]) -> AfterValidator:
    def validate(name: str) -> str:
        if name in generated:
            raise InvalidValueError(
                f"{name} is generated from another setting, which would then disagree with it.",
                f"Set {generated[name]} instead.",
            )
        return name

    return AfterValidator(validate)


FreeVariable = Annotated[VariableName, _not_among(_GENERATED_VARIABLES)]
Env = dict[FreeVariable, Value]
StartParams = dict[Annotated[FlagName, _not_among(_GENERATED_FLAGS)], FlagValue]


class Probes(Spec):
    """Health checks: a pod's probes on Kubernetes, the head's own check on EC2."""

    period_seconds: Positive = 10
    """The time between checks."""
    timeout_seconds: Positive = 5
    """How long one check may take."""
    failure_threshold: Positive = 12
    """Ray is restarted after this many failures in a row."""
    startup_seconds: Positive = 600
    """How long Ray may take to start before failures count."""


class Firewall(Spec):
    """The ports, and who may reach them."""

    ports: Ports = Ports()
    """The ports that Ray listens on."""
    allow: Allow = {}
    """Port name to who may connect: CIDRs, security groups, prefix lists, `namespace:NAME`."""
    allow_public: list[PortName] = []
    """The ports that may be open to everyone, through `allow`, `expose` or `manifest`."""
    tags: Tags = {}
    """AWS tags. On Kubernetes, those that are valid labels become labels."""
    ignore_rules: RuleNames = []
    """Rules to switch off, by name."""

    def problems(self) -> Iterator[Problem]:
        yield from exposure_problems(self.allow, self.allow_public)


class Shared(Firewall):
    """What an environment states once for all of its clusters."""

    ray_version: RayVersion = Field(examples=["2.61.0", "2.60.0"])
    """The exact version of Ray on every node."""
    python_version: PythonVersion = versions.DEFAULT_PYTHON
    """The version of Python on every node."""
    auth: Literal["token", "none"] | None = None
    """Defaults to `token`. Versions that have no token need `none`."""
    probes: Probes = Probes()
    """Health checks."""
    env: Env = {}
    """Environment variables on every node. Not for secrets."""
    roles: Roles = Roles()
    """Settings of the IAM roles that are created."""

    def uses_token(self, kuberay: str | None = None) -> bool:
        possible = versions.TOKEN_AUTH.holds(ray=self.ray_version, kuberay=kuberay)
        return possible and self.auth != "none"

    def auth_problems(self, kuberay: str | None = None) -> Iterator[Problem]:
        return _token_unsupported(self, kuberay)


@rule("token-unsupported", mandatory=True)
def _token_unsupported(spec: Shared, kuberay: str | None) -> Iterator[Problem]:
    """A version of Ray or KubeRay that has no token authentication needs `auth: none`."""
    if spec.auth == "none" or spec.uses_token(kuberay):
        return
    in_use = f"Ray {spec.ray_version}" + (f" with KubeRay {kuberay}" if kuberay else "")
    needed = versions.TOKEN_AUTH if kuberay else versions.Since(ray=versions.TOKEN_AUTH.ray)
    yield error(
        ("auth",) if spec.auth else ("ray_version",),
        f"{in_use} has no token authentication, so whoever reaches a port can run code.",
        f"Use {needed}, or accept that with auth: none.",
    )


SHARED = tuple(Shared.model_fields)


class Listening(Spec):
    """A head or a worker group, as a firewall sees it."""

    inherits: ClassVar[tuple[str, ...]] = ("ports",)

    ports: Ports = Ports()
    """Ports that differ from the cluster's."""


class Node(Listening):
    """What a head or a worker group has on EC2 and on Kubernetes alike."""

    env: Env = {}
    """Environment variables."""
    start_params: StartParams = {}
    """Extra `ray start` flags, without their dashes. `true` gives a flag with no value."""
    resources: dict[ResourceName, Count] = {}
    """Ray's custom resources on each node."""
    labels: Labels = {}
    """Ray's labels on each node."""


class Scaled(Spec):
    """The size of a worker group."""

    min: Count = 0
    """The fewest workers. With neither `min` nor `max`, the group has one worker."""
    max: Count = 0
    """The most workers. Defaults to `min`; above it, the group autoscales."""

    @model_validator(mode="before")
    @classmethod
    def _max_follows_min(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and "max" not in settings:
            fewest = settings.get("min", 1)
            if re.fullmatch(r"\d{1,9}", str(fewest)):
                return {**settings, "min": fewest, "max": fewest}
        return settings


def nodes_by_path(head: Listening, workers: Mapping[str, Listening]) -> dict[KeyPath, Listening]:
    return {("head",): head, **{("workers", name): group for name, group in workers.items()}}


def group_port_problems(
    ports: Ports, head: Listening, workers: Mapping[str, Listening]
) -> Iterator[Problem]:
    for steps, group in nodes_by_path(head, workers).items():
        for name in CLUSTER_WIDE:
            if getattr(group.ports, name) != getattr(ports, name):
                yield error(
                    (*steps, "ports", name),
                    f"The {name} port is shared by the cluster, so no group can change it.",
                    f"Set ports.{name} on the cluster.",
                )
