"""What a feature is: settings, rules, and functions that return data. None of it needs Pulumi.

A feature is registered by annotating its field in `Ec2ClusterSpec` or `Ec2Workers` with it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from pulumi_ray.aws.policies import document
from pulumi_ray.core.data import Json, drop_empty, merge
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.formats.located import Located
from pulumi_ray.settings.base import Spec
from pulumi_ray.upstream.listeners import Role

if TYPE_CHECKING:
    from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec

# The cluster's model imports the features, so they can name it only in annotations.
ClusterSpec: TypeAlias = "Ec2ClusterSpec"
# A phrase such as "the right to read", to what it applies to, such as buckets.
Rights: TypeAlias = dict[str, set[str]]

# Every policy is attached before the agent gets its settings. These two have further duties.
DATA_POLICY = "s3"  # it is deleted only after the role's instances are gone
LOG_POLICY = "logs"  # the log group's name is passed on only once it is attached
NODE_POLICY = "node"  # for what a node reads while it boots


class Grant(NamedTuple):
    """IAM statements for the head's role or the workers'.

    `statements` is called with `arguments` once their Outputs are known, so it sees plain values.
    """

    policy: str  # ends the inline policy's name. Several features can share one
    role: Role
    statements: Callable[..., Iterable[Json]]
    arguments: Sequence[object] = ()


class LogGroup(NamedTuple):
    """The cluster's group in CloudWatch Logs. `Deployed` then has its name and its ARN."""

    retention_days: int


class Upload(NamedTuple):
    """An object in the cluster's bucket."""

    name: str  # ends the resource's name
    key: str
    content: bytes


@dataclass
class Contribution:
    """What a feature adds to a cluster. It must be empty while the feature is not set."""

    # The agent's settings, under `metadata` in the cluster YAML. An edit reaches a running head.
    agent: Json = field(default_factory=dict)
    # The settings of each node type, by its name. An edit of the head's replaces the head.
    per_node: dict[str, Json] = field(default_factory=dict)
    # Any other values that a head reads only at boot, so that an edit must replace it.
    replaces_head: list[object] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    resources: list[LogGroup | Upload] = field(default_factory=list)
    # What `pulumi up` prints as soon as the Outputs in the text are known.
    notes: list[str] = field(default_factory=list)

    def policies(self, role: Role) -> dict[str, str]:
        """Returns the document of each of a role's inline policies, by the end of its name."""
        grants: dict[str, list[Grant]] = {}
        for grant in self.grants:
            if grant.role == role:
                grants.setdefault(grant.policy, []).append(grant)
        return {policy: _document(members) for policy, members in grants.items()}


class Fact(NamedTuple):
    """A value in the cluster YAML. When it changes, `diff` prints "LABEL SUBJECT, old → new"."""

    section: str  # the heading to print it under
    label: str
    value: str  # an empty value is the same as no fact: it is not set
    subject: str = ""  # a name of the user's, such as a group's
    # Words the change instead, from the old value, the new one, and whether the cluster is new.
    describe: Callable[[str, str, bool], str] | None = None


@dataclass(frozen=True)
class Feature:
    contribute: Callable[[ClusterSpec, Deployed], Contribution]
    rules: tuple[Callable[[ClusterSpec], Iterable[Problem]], ...] = ()
    # `diff` has only a preview, whose values may have any shape. It calls these before and after.
    facts: Callable[[Located], Iterable[Fact]] = lambda cluster_yaml: ()
    rights: Callable[[Located], Rights] = lambda settings: {}


def features_of(*models: type[Spec]) -> list[Feature]:
    """Returns the features that these models' fields are annotated with, in the fields' order."""
    fields = [info for model in models for info in model.model_fields.values()]
    return [item for info in fields for item in info.metadata if isinstance(item, Feature)]


def combined(contributions: Iterable[Contribution]) -> Contribution:
    total = Contribution()
    for contribution in contributions:
        total.agent |= contribution.agent
        total.per_node = merge(total.per_node, contribution.per_node)
        total.replaces_head += contribution.replaces_head
        total.grants += contribution.grants
        total.resources += contribution.resources
        total.notes += contribution.notes
    return total


def as_data(model: Spec) -> Json:
    """Returns the fields that have a value. Unlike `model_dump`, it keeps placeholders."""
    return drop_empty(
        {key: as_data(value) if isinstance(value, Spec) else value for key, value in model}
    )


@accepts_placeholders
def _document(grants: list[Grant]) -> str:
    # Filling in the placeholders turns each Grant into a plain list.
    calls = (statements(*arguments) for _, _, statements, arguments in grants)
    return document(*(statement for call in calls for statement in call))
