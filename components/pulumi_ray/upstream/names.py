"""What names and labels may look like."""

from dataclasses import dataclass

from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.shapes import matching

NAME = "[a-z]([a-z0-9-]*[a-z0-9])?"
DNS_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
GPU = "nvidia.com/gpu"
LABEL_VALUE = r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?"
SUBDOMAIN = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"
LABEL_KEY = rf"((?=[^/]{{1,253}}/){SUBDOMAIN}/)?[A-Za-z0-9]([\w.-]{{0,61}}[A-Za-z0-9])?"


DNS_LABEL_TEXT = matching(DNS_LABEL, "a name of up to 63 lower-case letters, digits and dashes")
SUBDOMAIN_TEXT = matching(
    rf"(?=.{{1,253}}\Z){SUBDOMAIN}", "a name of lower-case letters, digits, dashes and dots"
)
_IN_A_LABEL = "up to 63 letters, digits, dashes, dots and underscores"
LABEL_KEY_TEXT = matching(LABEL_KEY, f"a name of {_IN_A_LABEL}, or example.com/ and such a name")
LABEL_VALUE_TEXT = matching(LABEL_VALUE, f"{_IN_A_LABEL}, with a letter or digit at each end")


@dataclass(frozen=True)
class Name:
    """A name, with the limits that it must meet."""

    text: str
    of: str
    longest: int
    limited_by: str
    path: KeyPath = ()
    pattern: str = NAME
    advice: str = "Use lower-case letters, digits and dashes, and start with a letter."
