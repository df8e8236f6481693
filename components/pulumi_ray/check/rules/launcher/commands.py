"""Rules for how a launcher's nodes start Ray and find each other."""

import re
from collections.abc import Iterator

from pulumi_ray.check.registry import error, rule, warning
from pulumi_ray.check.rules.shared import mismatched_images
from pulumi_ray.core.problems import Problem
from pulumi_ray.documents import shell
from pulumi_ray.documents.launcher import HEAD_START, WORKER_START, Launcher
from pulumi_ray.documents.ray_start import Start
from pulumi_ray.upstream.listeners import DEFAULT_PORTS


@rule("head-address", Launcher)
def head_address(launcher: Launcher) -> Iterator[Problem]:
    """Workers join `$RAY_HEAD_IP` on the port that GCS listens on. Otherwise they are relaunched
    for ever, and no failure is shown."""
    root, default = launcher.root, DEFAULT_PORTS["gcs"]
    gcs = launcher.head_start.port("gcs") if launcher.head_start else None
    gcs = gcs if root.at(HEAD_START) else default
    if not root.at(WORKER_START) and gcs not in (None, default):
        message = f"is left out, so workers look for GCS on {default} and not on {gcs}."
        yield error((WORKER_START,), message, f"Add `ray start --address=$RAY_HEAD_IP:{gcs}`.")
    for start in launcher.worker_starts:
        yield from _address_problems(start, gcs)


def _address_problems(start: Start, gcs: int | None) -> Iterator[Problem]:
    fix = f"Write --address=$RAY_HEAD_IP:{gcs or 'PORT'}, and let nothing expand it on the way."
    if not (flag := start.flag("address")):
        if start.complete:
            yield error(start.path, "the workers have no --address with $RAY_HEAD_IP.", fix)
        return
    host, colon, port = (flag.value or "").rpartition(":")
    host = host if colon else port
    if "RAY_HEAD_IP" in host:
        if flag.known or "$$" in host:
            yield error(
                flag.path, "$RAY_HEAD_IP is quoted or escaped, so it is not filled in.", fix
            )
        elif not colon:
            yield error(flag.path, "the address has no port after $RAY_HEAD_IP.", fix)
    elif host in ("", "localhost", "127.0.0.1", "auto"):
        message = f"the address {flag.value!r} has lost $RAY_HEAD_IP, so no worker finds the head."
        yield error(flag.path, message, fix)
    else:
        message = f"the address is {host} and not $RAY_HEAD_IP, the one that Ray keeps right."
        yield warning(flag.path, message, fix)
    if gcs and re.fullmatch(r"\d{1,5}", port, re.ASCII) and int(port) != gcs:
        message = f"workers look for GCS on {port}, but the head has it on {gcs}."
        yield error(flag.path, message, fix)


@rule("start-command", Launcher)
def start_command(launcher: Launcher) -> Iterator[Problem]:
    """The head starts with `--head` and `--autoscaling-config`, and no start command blocks or
    leaves a quote open."""
    head = launcher.head_start
    has_workers = launcher.max_workers and (launcher.workers or not launcher.node_types)
    if head and head.complete and not head.flag("head"):
        yield error(head.path, "the head's `ray start` has no --head.", "Add it.")
    if head and head.complete and has_workers and not head.flag("autoscaling-config"):
        message = "the head's `ray start` has no --autoscaling-config, so no worker is launched."
        yield error(head.path, message, "Add --autoscaling-config=~/ray_bootstrap_config.yaml.")
    for start in [*launcher.worker_starts, *([] if launcher.boots_itself else [head])]:
        if start and (flag := start.flag("block")):
            message = f"Ray waits for this command to end, so {start.who} may never count as up."
            yield warning(flag.path, message, "Remove --block.")
    for command in (*launcher.root.at(HEAD_START).items, *launcher.root.at(WORKER_START).items):
        try:
            list(shell.commands(command.text))
        except shell.Unbalanced:
            if "<<" not in command.text:
                yield error(command.path, "a quote in this command is never closed.", "Close it.")


@rule("version-mismatch", Launcher)
def version_mismatch(launcher: Launcher) -> Iterator[Problem]:
    """The head and the workers get the same Ray and Python, from images and from pip."""
    if not launcher.pinned_ray(launcher.head):
        yield from mismatched_images(launcher.images)
    for name, node in launcher.workers.items():
        if (own := launcher.pinned_ray(node)) and launcher.ray_version not in (None, own[0]):
            message = f"{name} installs Ray {own[0]}, but the head has {launcher.ray_version}."
            yield error(own[1].path, message, "Install one version, in setup_commands.")
