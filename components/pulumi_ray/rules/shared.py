"""Findings that rules for launcher files, manifests and settings have in common."""

from collections.abc import Iterator, Sequence

from pulumi_ray.core.credentials import credentials_among, is_credential
from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.script import commands_in
from pulumi_ray.upstream import images


def mismatched_images(image_by_node: dict[str, Located]) -> Iterator[Problem]:
    """Compares the versions in each node's image with those in the first, which is the head's."""
    for product, version_of in (("Ray", images.ray_version), ("Python", images.python_version)):
        versions = {
            node: version
            for node, image in image_by_node.items()
            if (version := version_of(image.text))
        }
        first = next(iter(versions), "")
        for node, version in versions.items():
            if version != versions[first]:
                yield error(
                    image_by_node[node].path,
                    f"The image of {node} has {product} {version} and that of {first} has "
                    f"{versions[first]}, so the two cannot be in one cluster.",
                    f"Use the same version of {product} in every image.",
                )


def unpublished_image(image: Located) -> Iterator[Problem]:
    if not placeholders_in(image.value) and (reason := images.why_unpublished(image.text)):
        cause, fix = reason
        yield warning(image.path, f"{image.text} could not be pulled, since {cause}.", fix)


def wrong_architecture(
    image: Located, node: str, architectures: Sequence[str | None]
) -> Iterator[Problem]:
    """`architectures` has that of each kind of machine that may run the image, where known."""
    built_for = images.architecture(image.text)
    others = [name for name in architectures if name not in (None, built_for)]
    if built_for and others:
        yield warning(
            image.path,
            f"By its name {image.text} is for {built_for}, but {node} runs it on {others[0]}, "
            "where it would fail with `exec format error`.",
            f"Use an image for {others[0]}, or only instance types that are {built_for}.",
        )


def invalid_ray_variable(path: KeyPath, name: str, value: str) -> Iterator[Problem]:
    if not name.startswith("RAY_"):
        return
    from pulumi_ray.upstream.ray_variables import expected_instead  # few launcher files need it

    if expected := expected_instead(name, value):
        effect = "would abort" if expected.aborts else "may abort, or ignore it"
        yield (error if expected.aborts else warning)(
            path,
            f"{name} has a value that Ray does not take, so Ray {effect}.",
            f"Write {expected.in_words}.",
        )


def invalid_minimum(path: KeyPath, minimum: int, maximum: int) -> Problem:
    """Returns the error for a worker group whose minimum is negative or above its maximum."""
    cause = "is below zero" if minimum < 0 else f"is above max, which is {maximum}"
    return error(path, f"The minimum {minimum} {cause}.", "Keep the group's min from 0 to its max.")


def unquoted_requirements(script: str, path: KeyPath) -> Iterator[Problem]:
    """Warns of requirements such as `numpy<2`, in which a shell sees a redirection."""
    for command in commands_in(script):
        for word, bound in command.unquoted_bounds(script):
            effect = "reads from" if bound[0] == "<" else "writes to"
            yield warning(
                path,
                f"The shell cuts {bound} from {word.text}, and {effect} a file named {bound[1:]}.",
                f"Put it in quotes: '{word.text}{bound}'.",
            )


def certain_credentials(root: Located, exposed_in: str, fix: str) -> Iterator[Problem]:
    """Yields an error for each value that is certainly a credential, without quoting it."""
    for path, kind in credentials_among(root.value, root.path):
        yield error(path, f"This value holds {kind}, which is readable in {exposed_in}.", fix)


def likely_credential(
    path: KeyPath, name: str, value: str, exposed_in: str, fix: str
) -> Iterator[Problem]:
    """Warns of a value that looks like a credential, unless `certain_credentials` reports it."""
    if is_credential(name, value) and not any(credentials_among({name: value})):
        yield warning(
            path, f"{name} looks like a credential, and is readable in {exposed_in}.", fix
        )
