"""The user and the Python that Ray runs as: the container's, or else the host's."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from . import container
from .basics import Failure
from .settings import Container, Node

# It must run on any Python 3, to be able to say that it is the wrong one.
_DESCRIBE = """
import json, os, platform, sys
def version(name):
    try:
        import importlib.metadata
        return importlib.metadata.version(name)
    except ImportError:
        return None
print("\\n" + json.dumps([
    sys.executable, os.getuid(), os.getgid(), os.path.expanduser("~"),
    platform.python_version(), version("ray"), bool(version("aiohttp_cors")),
]))
"""


class Runtime(NamedTuple):
    as_root: list[str]  # runs its Python, with this process's input
    user: int
    group: int
    home: str


def of(node: Node) -> Runtime:
    if "container" not in node:
        return Runtime(["sudo", sys.executable], os.getuid(), os.getgid(), str(Path.home()))
    # An interactive shell finds a Python that the image's .bashrc sets up.
    argv = [*container.inside(), "bash", "-ic", 'python3 -c "$0"', _DESCRIBE]
    done = subprocess.run(argv, capture_output=True, text=True, errors="replace")
    if done.returncode:
        image = node["container"]["image"]
        raise Failure(f"{done.stdout}{done.stderr}The image {image} must have bash and python3.")
    python, user, group, home, *versions = json.loads(done.stdout.splitlines()[-1])
    refuse_misfit(node["container"], *versions)
    return Runtime([*container.inside("--interactive", "--user=0"), python], user, group, home)


def refuse_misfit(wanted: Container, python: str, ray: str | None, has_dashboard: bool) -> None:
    image, wanted_ray = wanted["image"], wanted["ray_version"]
    if ray != wanted_ray or not f"{python}.".startswith(f"{wanted['python_version']}."):
        raise Failure(
            f"The image {image} has {f'Ray {ray}' if ray else 'no Ray'} and Python {python}, but "
            f"the settings say Ray {wanted_ray} and Python {wanted['python_version']}. "
            "Change the image, or ray_version and python_version."
        )
    if not has_dashboard:
        raise Failure(
            f"The image {image} has Ray without the part that runs jobs and answers health "
            f"checks. Install ray[default]=={wanted_ray} in it."
        )
