"""Holds each node's AMI and container image against its instance type, without asking AWS."""

from collections.abc import Iterator

from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.formats.located import Located
from pulumi_ray.rules.shared import unpublished_image, wrong_architecture
from pulumi_ray.upstream.aws import architecture


def image_problems(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    yield from _shared_ami(spec)
    for path, node in spec.nodes().items():
        if node.container:
            image = Located(as_preview(node.container.image), (*path, "container", "image"))
            yield from _unpublished(image)
            yield from _other_architecture(image, node.instance_type)


@rule("image-exists")
def _unpublished(image: Located) -> Iterator[Problem]:
    """A `container` of Ray's own has a tag that Ray publishes."""
    return unpublished_image(image)


@rule("image-architecture")
def _other_architecture(image: Located, instance_type: str) -> Iterator[Problem]:
    """A `container` whose name tells its architecture has that of its instance type."""
    return wrong_architecture(image, instance_type, [architecture(instance_type)])


@rule("ami")
def _shared_ami(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """No `image` serves both Arm and x86_64."""
    first_types: dict[str, str] = {}
    for path, node in spec.nodes().items():
        needed = architecture(node.instance_type)
        if node.image and needed and not isinstance(node.image, DeferredText):
            other = first_types.setdefault(node.image, node.instance_type)
            if architecture(other) != needed:
                yield error(
                    (*path, "image"),
                    f"{node.image} cannot boot both {node.instance_type}, which is {needed}, and "
                    f"{other}.",
                    "Give each architecture an image of its own.",
                )
