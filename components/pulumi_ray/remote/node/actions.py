"""What `agent.py prepare`, `place` and `run` do."""

import fcntl
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from botocore.exceptions import BotoCoreError, ClientError

from . import container, files, runtime, secrets, volumes
from .basics import Failure, in_ray_home, save, saved
from .settings import Node

_SETTINGS = "node.json"


def prepare(settings: str) -> None:
    """Can be repeated, and after a reboot it must be."""
    node: Node = json.loads(settings)
    with _alone():
        save(_SETTINGS, node)
        # With this Python, whichever one a setup command puts first in PATH.
        argv = shlex.join([sys.executable, str(Path(sys.argv[0]).absolute()), "run"])
        in_ray_home("run").write_text(f'#!/bin/sh\nexec {argv} "$@"\n')
        in_ray_home("run").chmod(0o755)
        for volume in node["volumes"].values():
            volumes.mount(volume, node["region"])
        if "container" in node:
            container.start(node)
        its_runtime = runtime.of(node)
        if "container" in node:
            files.copy_env(its_runtime)
        files.place(node, its_runtime)


def place(settings: str) -> None:
    """Takes the new files, and keeps the container that this node was started with."""
    with _alone():
        node = saved(_SETTINGS) | json.loads(settings)
        files.place(node, runtime.of(node))


def run(*words: str) -> NoReturn:
    """Becomes a shell command, or else a shell, with Ray's secrets and in Ray's container."""
    node: Node = saved(_SETTINGS)
    wanted = node.get("secret_env", {})
    os.environ.update({name: secrets.read(each, node["region"]) for name, each in wanted.items()})
    # Nodes with different images, or with none, seldom have the same patch of Python.
    os.environ.setdefault("RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL", "minor")
    command = " ".join(words) or "exec bash"
    argv = ["bash", "-ic", f"source ~/.ray/env; ({command}\n)"]
    if "container" in node:
        if (token := in_ray_home("auth_token")).exists():
            os.environ["RAY_AUTH_TOKEN"] = token.read_text().strip()
        names = [name for name in os.environ if name in wanted or name.startswith(("RAY_", "AWS_"))]
        flags = [f"--env={name}" for name in names] + ([] if words else ["-it"])
        argv[:0] = container.inside(*flags)
    os.execvp(argv[0], argv)


def run_head(command: str, bootstrap_config: Path) -> NoReturn:
    node: Node = saved(_SETTINGS)
    if "container" in node:
        container.resume(node)
        files.copy_home(runtime.of(node), bootstrap_config)
    run(command)


@contextmanager
def _alone() -> Iterator[None]:
    with in_ray_home("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def with_no_traceback() -> Iterator[None]:
    try:
        yield
    except (Failure, BotoCoreError, ClientError) as error:
        sys.exit(str(error))


ACTIONS: dict[str, Callable[..., None]] = {"prepare": prepare, "place": place, "run": run}
