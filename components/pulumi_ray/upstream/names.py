"""What names and labels may look like."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem

NAME = "[a-z]([a-z0-9-]*[a-z0-9])?"
DNS_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
LABEL_VALUE = r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?"
LABEL_KEY = r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"


def name_problems(name: str, what: str, longest: int, because: str) -> Iterator[Problem]:
    """Judge the name of a cluster, group or queue. It ends up in DNS names and shell commands."""
    if not re.fullmatch(NAME, name):
        yield Problem(
            (),
            f"{name!r} cannot be the name of {what}.",
            "Use lower-case letters, digits and dashes, and start with a letter.",
            rule="name",
        )
    elif len(name) > longest:
        yield Problem(
            (),
            f"the name has {len(name)} characters, too many for {because}.",
            f"Shorten it to {longest} characters.",
            rule="name",
        )


def workload_name_problems(name: str, kind: str) -> Iterator[Problem]:
    return name_problems(name, f"a {kind}", 53 if kind == "RayCluster" else 47, "KubeRay")


GPU = "nvidia.com/gpu"
