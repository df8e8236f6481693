"""A cluster YAML that `render` has written to a file, where a placeholder has lost its type."""

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import Unknown, with_placeholders
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located

# The labels of what only AWS knows, in the places that `check` or `import` reads.
_OF_A_CLUSTER = (
    "cluster name",
    "private subnets",
    "worker security group",
    "EFA security group",
    "worker instance profile",
)
_OF_A_NODE_TYPE = ("default image for", "placement group for")


def read_placeholders(document: Json) -> Json:
    """In a file of ours, what `render` has left open is pending again. All other text is text."""
    launcher = Launcher(Located(document))
    if not launcher.boots_itself:
        return document
    labels = [f"{label} {name}" for label in _OF_A_NODE_TYPE for name in launcher.node_types]
    texts = [Unknown(label).text for label in (*_OF_A_CLUSTER, *labels)]
    return dict(with_placeholders(document, texts))
