"""What launcher YAML and manifests both need of their images."""

from collections.abc import Iterator

from pulumi_ray.check.registry import error
from pulumi_ray.core.problems import Problem
from pulumi_ray.documents.part import Part
from pulumi_ray.upstream import images


def mismatched_images(nodes: dict[str, Part]) -> Iterator[Problem]:
    """Judge the images of a cluster's nodes, the head's first."""
    for product, version_of in (("Ray", images.ray_version), ("Python", images.python_version)):
        known = {who: found for who, image in nodes.items() if (found := version_of(image.text))}
        first = next(iter(known), "")
        for who, version in known.items():
            if version != known[first]:
                yield error(
                    nodes[who].path,
                    f"{who} has {product} {version} and {first} has {known[first]}, so the two "
                    "cannot be in one cluster.",
                    f"Use the same version of {product} in every image.",
                )
