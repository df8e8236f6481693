"""Where an image is kept, by its name."""

import re
from typing import NamedTuple

_ECR = re.compile(r"(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.[a-z.]+/([^:@]+)")


class EcrRepository(NamedTuple):
    account: str
    region: str
    name: str


def ecr_repository(image: str) -> EcrRepository | None:
    found = _ECR.match(image)
    return EcrRepository(*found.groups()) if found else None


def registry_of(image: str) -> str | None:
    """None for Docker's default."""
    first, slash, _ = image.partition("/")
    return first if slash and (first == "localhost" or re.search("[.:]", first)) else None
