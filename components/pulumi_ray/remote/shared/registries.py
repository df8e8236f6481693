"""Finds an image's registry from the image's name."""

import re
from typing import NamedTuple

_ECR = re.compile(r"(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.[a-z.]+/([^:@]+)")


class EcrRepository(NamedTuple):
    account: str
    region: str
    name: str


def ecr_repository(image: str) -> EcrRepository | None:
    match = _ECR.match(image)
    return EcrRepository(*match.groups()) if match else None


def registry_of(image: str) -> str | None:
    """Return the registry's host, or None for Docker Hub."""
    first, slash, _ = image.partition("/")
    return first if slash and (first == "localhost" or re.search("[.:]", first)) else None
