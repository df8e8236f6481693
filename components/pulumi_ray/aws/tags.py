"""AWS's limits on the spelling and the number of tags."""

from collections.abc import Collection, Iterator, Mapping

from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.core.rules import error, rule
from pulumi_ray.upstream import aws

_NODE_TAGS = ("Name", *aws.RAY_TAGS)
# The keys that we, Ray or EKS add to a user's tags, by the resource that carries them.
ADDED_TAGS = {
    "a security group": ("Name",),
    "a subnet": ("Name", "kubernetes.io/role/elb"),
    "the head": (*_NODE_TAGS, "pulumi-ray-boot-settings"),
    "a worker": (
        *_NODE_TAGS,
        "ray-launch-config",
        "ray-launch-request",
        "ray-runtime-config",
        "ray-file-mounts-contents",
    ),
    "a volume": (),
    "a role": (),
    "an EKS node": (
        *("eks:eks-cluster-name", "eks:kubernetes-node-class-name"),
        *("eks:kubernetes-node-pool-name", "kubernetes.io/cluster/NAME"),
    ),
}


def tag_problems(tags: Mapping[str, str], resource: str) -> Iterator[Problem]:
    """`resource` is a key of `ADDED_TAGS`."""
    yield from tag_spelling_problems(tags)
    yield from tag_count_problems(tags, resource)


@rule("aws-tags", mandatory=True)
def tag_spelling_problems(
    tags: Mapping[str, str], added_keys: Collection[str] = ()
) -> Iterator[Problem]:
    """Tags that reach IAM use only its characters, and no two keys differ only in case."""
    seen = {key.lower(): key for key in added_keys}
    for key, value in tags.items():
        text = key + ("" if isinstance(value, DeferredText) else value)
        if refused := [repr(c) for c in dict.fromkeys(text) if not aws.is_tag_character(c)]:
            yield error(
                ("tags", key),
                f"This tag contains {listed(refused)}, which IAM and most other services refuse.",
                f"Use only letters, digits, spaces and {' '.join(aws.TAG_PUNCTUATION)}",
            )
        if not key:
            yield error(("tags",), "AWS refuses a tag with an empty key.", "Name it, or remove it.")
        if (other := seen.setdefault(key.lower(), key)) != key:
            message = f"{key} differs from the tag {other} only in case, so IAM refuses the two."
            yield error(("tags", key), message, "Rename it, or remove it.")


@rule("aws-tags", mandatory=True)
def tag_count_problems(
    keys: Collection[str], resource: str, path: KeyPath = ("tags",)
) -> Iterator[Problem]:
    """A resource has at most 50 tags, counting those that are added to yours."""
    count = len({*keys, *ADDED_TAGS[resource]})
    if count > aws.MOST_TAGS:
        yield error(
            path,
            f"AWS allows {aws.MOST_TAGS} tags, but {resource} would have {count}, of which "
            f"{count - len(keys)} are added automatically.",
            f"Remove {count - aws.MOST_TAGS}.",
        )
