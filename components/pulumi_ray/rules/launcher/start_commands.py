"""Rules for how a launcher's nodes start Ray and find each other."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.launcher import HEAD_START, WORKER_START, Launcher, ray_start_arguments
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.ray_start import Start, flags_in
from pulumi_ray.formats.script import simple_commands, words_of
from pulumi_ray.formats.shell import Word
from pulumi_ray.rules.launcher.shell_commands import script_problems
from pulumi_ray.rules.shared import invalid_ray_variable, mismatched_images, unpublished_image
from pulumi_ray.upstream.listeners import DEFAULT_PORTS

_NOT_EXPANDED_BY_RAY = (
    *("temp-dir", "plasma-directory", "object-spilling-directory", "labels-file", "cgroup-path"),
    *("node-ip-address", "node-name", "dashboard-host"),
)


@rule("head-address", Launcher)
def head_address(launcher: Launcher) -> Iterator[Problem]:
    """Workers join `$RAY_HEAD_IP` on the port that GCS listens on. Otherwise they are relaunched
    for ever, and no failure is shown."""
    root, default = launcher.root, DEFAULT_PORTS["gcs"]
    gcs = launcher.head_start.port("gcs") if launcher.head_start else None
    gcs = gcs if root.at(HEAD_START) else default
    if not root.at(WORKER_START) and gcs not in (None, default):
        yield error(
            (WORKER_START,),
            f"{WORKER_START} is left out, so workers look for GCS on {default} and not on {gcs}.",
            f"Add `ray start --address=$RAY_HEAD_IP:{gcs}`.",
        )
    for start in launcher.worker_starts:
        yield from _address_problems(start, gcs)
    for command in launcher.commands_by_node[0]:
        is_used = any("RAY_HEAD_IP" in word.variables for word in words_of(command.text))
        if is_used and not re.search(r"RAY_HEAD_IP(=|:?-)|-[nz] \W*RAY_HEAD_IP", command.text):
            message = "$RAY_HEAD_IP is empty on the head: Ray sets it for workers alone."
            yield warning(command.path, message, "Use the node's own address, from `hostname -I`.")


def _address_problems(start: Start, gcs: int | None) -> Iterator[Problem]:
    fix = f"Write --address=$RAY_HEAD_IP:{gcs or 'PORT'}, and let nothing expand it on the way."
    if not (flag := start.flag("address")):
        if start.complete:
            message = "The workers have no --address with $RAY_HEAD_IP, so none finds the head."
            yield error(start.path, message, fix)
        return
    host, colon, port = (flag.value or "").rpartition(":")
    host = host if colon else port
    if "RAY_HEAD_IP" in host:
        if flag.known or "$$" in host:
            message = "$RAY_HEAD_IP is quoted or escaped, so it is not filled in."
            yield error(flag.path, message, fix)
        elif not colon:
            yield error(flag.path, "The address has no port after $RAY_HEAD_IP.", fix)
    elif host in ("", "localhost", "127.0.0.1", "auto"):
        message = f"The address {flag.value!r} has lost $RAY_HEAD_IP, so no worker finds the head."
        yield error(flag.path, message, fix)
    else:
        message = f"The address is {host} and not $RAY_HEAD_IP, so it does not follow a new head."
        yield warning(flag.path, message, fix)
    if gcs and re.fullmatch(r"\d{1,5}", port, re.ASCII) and int(port) != gcs:
        yield error(
            flag.path, f"Workers look for GCS on {port}, but the head has it on {gcs}.", fix
        )


@rule("start-command", Launcher)
def start_command(launcher: Launcher) -> Iterator[Problem]:
    """Each node starts Ray, the head with `--head` and `--autoscaling-config`. No start command
    blocks, leaves a quote open, or keeps the shell from filling in a flag."""
    head = launcher.head_start
    has_workers = launcher.max_workers and (launcher.workers or not launcher.node_types)
    if head and head.complete and not head.flag("head"):
        yield error(head.path, "The head's `ray start` has no --head.", "Add it.")
    if head and head.complete and has_workers and not head.flag("autoscaling-config"):
        message = "The head's `ray start` has no --autoscaling-config, so no worker is launched."
        yield error(head.path, message, "Add --autoscaling-config=~/ray_bootstrap_config.yaml.")
    awaited = list(launcher.worker_starts)
    if head and not launcher.is_rendered_by_us:
        awaited.append(head)
    for start in awaited:
        if flag := start.flag("block"):
            message = f"Ray waits for this command, so {start.node_name} may never count as up."
            yield warning(flag.path, message, "Remove --block.")
    yield from _missing_ray_start(launcher, HEAD_START)
    if has_workers:
        yield from _missing_ray_start(launcher, WORKER_START)
    for command in (*launcher.root.at(HEAD_START).items, *launcher.root.at(WORKER_START).items):
        yield from script_problems(command, is_essential=True)
        for words in simple_commands(command.text):
            yield from _unexpanded_flags(ray_start_arguments(words) or [], command, launcher)


def _missing_ray_start(launcher: Launcher, key: str) -> Iterator[Problem]:
    commands, configs = launcher.root.at(key), launcher.node_configs.values()
    only_stops = all(re.fullmatch(r"ray stop[\w -]*", command.text) for command in commands.items)
    has_user_data = configs and all(config.at("UserData") for config in configs)
    starts_itself = has_user_data or launcher.root.at("provider", "disable_node_updaters").is_true
    needs_commands = launcher.default_head_name and not starts_itself
    if isinstance(commands.value, list) and only_stops and needs_commands:
        message = f"{key} has no `ray start`, so those nodes are paid for and never join."
        yield warning(commands.path, message, "Add it, or remove the key to get Ray's default.")


def _unexpanded_flags(
    arguments: list[Word], command: Located, launcher: Launcher
) -> Iterator[Problem]:
    for flag in flags_in(arguments, command):
        value = flag.value or ""
        if flag.name not in _NOT_EXPANDED_BY_RAY:
            continue
        # In a container Ray itself replaces every ~/ of a command.
        is_expanded = launcher.in_docker or value in (word.raw for word in arguments)
        if value.startswith("~") and not is_expanded:
            message = f"No shell expands the ~ of {value} here, and Ray does not either."
            # An older Ray ignores a worker's --temp-dir.
            report = error if (flag.name, command.path[0]) == ("temp-dir", HEAD_START) else warning
            yield report(flag.path, message, "Write the whole path, from /.")
        elif flag.known and (variable := re.search(r"\$[{(]?[A-Za-z_]\w*[})]?", value)):
            message = f"{variable[0]} is quoted, so it reaches Ray as it is written."
            yield warning(flag.path, message, "Write the value in full.")


@rule("version-mismatch", Launcher)
def version_mismatch(launcher: Launcher) -> Iterator[Problem]:
    """The head and the workers get the same Ray and Python, from images and from pip."""
    if not launcher.pinned_ray(launcher.head):
        yield from mismatched_images(launcher.images)
    for name, node in launcher.workers.items():
        if pinned := launcher.pinned_ray(node):
            version, command = pinned
            if launcher.ray_version not in (None, version):
                message = f"{name} installs Ray {version}, but the head has {launcher.ray_version}."
                yield error(command.path, message, "Install one version, in setup_commands.")


@rule("image-exists", Launcher)
def image_exists(launcher: Launcher) -> Iterator[Problem]:
    """An image of Ray's own has a tag that Ray publishes."""
    for image in launcher.images.values():
        yield from unpublished_image(image)


@rule("ray-variable", Launcher)
def ray_variables(launcher: Launcher) -> Iterator[Problem]:
    """Ray can parse those of its own variables that are set in front of `ray start`."""
    for start in filter(None, [launcher.head_start, *launcher.worker_starts]):
        for name, value in start.variables.items():
            if value.text and not set(value.text) & set("$`"):
                yield from invalid_ray_variable(value.path, name, value.text)
