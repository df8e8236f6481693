"""The agent's subcommands `prepare`, `place` and `run`, which every node has."""

import fcntl
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from . import container, files, secrets, volumes
from .settings import Node
from .system import in_ray_home, load_state, save_state

_SETTINGS = "node.json"


def prepare(settings: str) -> None:
    """Mount the volumes, start the container and place the files. A reboot must repeat this."""
    node: Node = json.loads(settings)
    with _locked():
        save_state(_SETTINGS, node)
        # `run` uses this Python, whichever one a setup command puts first in PATH.
        argv = shlex.join([sys.executable, str(Path(sys.argv[0]).absolute()), "run"])
        in_ray_home("run").write_text(f'#!/bin/sh\nexec {argv} "$@"\n')
        in_ray_home("run").chmod(0o755)
        for volume in node["volumes"].values():
            volumes.mount(volume, node["region"])
        if "container" in node:
            container.start(node)
        user = container.ray_user(node)
        if "container" in node:
            files.copy_env(user)
        files.sync(node, user)


def place(settings: str) -> None:
    """Update the files, and keep the container that this node was started with."""
    with _locked():
        node = load_state(_SETTINGS) | json.loads(settings)
        files.sync(node, container.ray_user(node))


def run(*words: str) -> NoReturn:
    """Exec a shell command, or else a shell, with Ray's secrets and in Ray's container."""
    node: Node = load_state(_SETTINGS)
    secret_env = node.get("secret_env", {})
    values = {name: secrets.read(secret, node["region"]) for name, secret in secret_env.items()}
    os.environ.update(values)
    # Nodes with different images, or with none, seldom have the same patch of Python.
    os.environ.setdefault("RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL", "minor")
    command = " ".join(words) or "exec bash"
    argv = ["bash", "-ic", f"source ~/.ray/env; ({command}\n)"]
    if "container" in node:
        if (token := in_ray_home("auth_token")).exists():
            os.environ["RAY_AUTH_TOKEN"] = token.read_text().strip()
        names = [name for name in os.environ if name in values or name.startswith(("RAY_", "AWS_"))]
        flags = [f"--env={name}" for name in names] + ([] if words else ["-it"])
        argv = [*container.exec_prefix(*flags), *argv]
    os.execvp(argv[0], argv)


def run_head(command: str, bootstrap_config: Path) -> NoReturn:
    """Exec the head's start command as `run` does, once its container is running again."""
    node: Node = load_state(_SETTINGS)
    if "container" in node:
        container.resume(node)
        files.copy_to_container(container.ray_user(node), bootstrap_config)
    run(command)


@contextmanager
def _locked() -> Iterator[None]:
    with in_ray_home("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


BY_NAME: dict[str, Callable[..., None]] = {"prepare": prepare, "place": place, "run": run}
