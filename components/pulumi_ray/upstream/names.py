"""What names and labels may look like."""

from dataclasses import dataclass

from pulumi_ray.core.problems import Path

NAME = "[a-z]([a-z0-9-]*[a-z0-9])?"
DNS_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
GPU = "nvidia.com/gpu"
LABEL_VALUE = r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?"
LABEL_KEY = r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"


@dataclass(frozen=True)
class Name:
    """A name, with what it has to meet."""

    text: str
    of: str
    longest: int
    limited_by: str
    path: Path = ()
    pattern: str = NAME
    advice: str = "Use lower-case letters, digits and dashes, and start with a letter."
