"""Picks the versions of Ray and Python, and reports the images and packages that need others."""

import re
from collections.abc import Iterator

from pulumi_ray.core.data import Json
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.pip import installs_in
from pulumi_ray.importer.launcher import docker
from pulumi_ray.importer.minimize import non_default
from pulumi_ray.importer.notes import Notes, supported_ray_version
from pulumi_ray.upstream import images, versions

_PYTHON_IN_TAG = re.compile(r"(?<![a-z])py(?:thon)?-?3\.?(\d\d?)(?!\d)", re.ASCII)
_RAY_IN_TAG = re.compile(r"(?:^v?|ray-?)(2\.\d{1,4}\.\d{1,4})", re.ASCII)
_COMPILED_WHEEL = re.compile(r"-cp3(\d\d?)-cp3\w+-[^/]*\.whl", re.ASCII)
# Ray's own examples once pinned 1.4.8. IMDSv2 came with 1.10.
_OLD_BOTO3 = re.compile(r"boto3 *== *1\.\d\.[\d*]+", re.ASCII)


def version_settings(launcher: Launcher, notes: Notes) -> Json:
    nodes = [(launcher.head, True), *((node, False) for node in launcher.workers.values())]
    kept = [image for node in nodes if (image := docker.kept_image(launcher, *node))]
    # A container's Python cannot be changed, so `check` is left to refuse an unsupported one.
    python = next(filter(None, map(_python_of, kept)), None)
    if not python and (dropped := _python_of(launcher.images["the head"])):
        python = dropped if dropped in versions.PYTHON else None
    if not python:
        notes.assumed((), f"python_version is {versions.DEFAULT_PYTHON}.")
    python = python or versions.DEFAULT_PYTHON
    stated = launcher.ray_version or next(filter(None, map(_ray_of, kept)), None)
    ray = supported_ray_version(stated, versions.NEWEST_RAY, (), notes)

    for image in kept:
        _report_image(image, ray, python, notes)
    for command in launcher.commands:
        for message, fix in _package_problems(command.text, python):
            notes.error(command.path, message, fix)
    return non_default(Ec2ClusterSpec, ray_version=ray, python_version=python)


def _tag(image: Located) -> str:
    return image.text.rpartition("/")[2].partition("@")[0].partition(":")[2]


def _python_of(image: Located) -> str | None:
    match = _PYTHON_IN_TAG.search(_tag(image))
    return f"3.{match[1]}" if match else None


def _ray_of(image: Located) -> str | None:
    """A bare version may be the image's own, so it counts only if it is a supported one of Ray."""
    match = _RAY_IN_TAG.search(_tag(image))
    is_rays = match and (match[1] in versions.RAY or "ray" in match[0] or images.is_ray(image.text))
    return match[1] if match and is_rays else None


def _report_image(image: Located, ray: str, python: str, notes: Notes) -> None:
    for product, key, tagged, chosen in (
        ("Ray", "ray_version", _ray_of(image), ray),
        ("Python", "python_version", _python_of(image), python),
    ):
        if not tagged:
            notes.error(
                image.path,
                f"The tag of {image.text} names no version of {product}, and its nodes boot only "
                f"if it has {product} {chosen}.",
                f"Look in the image, and set {key} to what it has.",
            )
        elif tagged != chosen:
            notes.error(
                image.path,
                f"By its tag {image.text} has {product} {tagged}, but {key} is {chosen}, so its "
                "nodes would fail to boot.",
                f"Give every node an image with the {product} of {key}.",
            )


def _package_problems(script: str, python: str) -> Iterator[tuple[str, str]]:
    for install in installs_in(script):
        for package in (word.text for word in install.arguments):
            wheel = _COMPILED_WHEEL.search(package)
            is_ray = re.search(r"(^|/)ray-\d", package)  # the import replaces it
            if wheel and not is_ray and f"3.{wheel[1]}" != python:
                yield (
                    f"This command installs a wheel for Python 3.{wheel[1]}, which pip refuses "
                    f"under Python {python}.",
                    "Set python_version to the wheel's, or name another wheel.",
                )
            elif _OLD_BOTO3.fullmatch(package):
                yield (
                    f"{package} is too old to get an instance's credentials through IMDSv2, so "
                    "the autoscaler and your code could not reach AWS.",
                    "Remove it from the command. The nodes have boto3.",
                )
