"""A kubeconfig in each form that Pulumi's provider takes: a path, text or a mapping."""

import json
import os
from contextlib import suppress

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig, json_object


def kubeconfig_text(kubeconfig: object) -> str | None:
    """Returns a kubeconfig as text, if it is a mapping such as the one that pulumi-eks gives."""
    return kubeconfig if isinstance(kubeconfig, str | None) else json.dumps(kubeconfig)


def kubeconfig_file(kubeconfig: str | None) -> str | None:
    """Returns the path, if the kubeconfig names a file that exists. The provider decides so too."""
    # Unlike pathlib, these raise nothing for text that is too long to be a path.
    path = os.path.expanduser(kubeconfig or "")  # noqa: PTH111
    return path if os.path.isfile(path) else None  # noqa: PTH113


def kubeconfig_content(kubeconfig: str | None) -> Json | None:
    """Parses a kubeconfig. Returns None for a path or bad text, whose error would quote secrets."""
    with suppress(yaml_reader.YamlError):
        content = json_object(kubeconfig) or yaml_reader.safe_load(kubeconfig or "")
        return content if isinstance(content, dict) else None
    return None


def cluster_flags(context: str | None, kubeconfig: object) -> list[str]:
    """Returns kubectl's flags for a cluster. Of a kubeconfig's content, they hold only a name."""
    text = kubeconfig_text(kubeconfig)
    flags = {
        "--kubeconfig": kubeconfig_file(text),
        "--context": context or dig(kubeconfig_content(text), "current-context"),
    }
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]
