"""The shell commands that set up an EC2 node and start Ray on it."""

import shlex
from collections.abc import Mapping

from pulumi_ray.core.placeholders import accepts_placeholders, concat
from pulumi_ray.core.quoting import command_line
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Node
from pulumi_ray.ports import ray_start
from pulumi_ray.upstream.listeners import Role
from pulumi_ray.upstream.ray_start_flags import RESOURCE_FLAGS

ENV_FILE = "~/.ray/env"
INSTALLER = "~/.ray/install.sh"
FILE_LIMIT = "ulimit -n 65536"
PIP_INSTALL = ("python3", "-m", "pip", "install")
# With any other name, Ray's dashboard probes the metadata addresses of three clouds.
BOOTSTRAP_CONFIG = "~/ray_bootstrap_config.yaml"
# Ray's SSH wrapper sets OMP_NUM_THREADS after .bashrc has run, so the file is read again.
START_PREFIX = f"source {ENV_FILE}; {FILE_LIMIT}; "
_PROXIES, _NO_PROXY = ("http_proxy", "all_proxy"), ("no_proxy", "NO_PROXY")
_DIRECT = ("169.254.169.254", "fd00:ec2::254", "localhost", "127.0.0.1")


@accepts_placeholders
def exports(variables: Mapping[str, str]) -> str:
    """Returns `export` lines, sorted so that reordering settings does not replace the head."""
    return "".join(
        f"export {name}={shlex.quote(str(variables[name]))}\n" for name in sorted(variables)
    )


def with_no_proxy(variables: Mapping[str, str]) -> dict[str, str]:
    """If a proxy is set, adds to `no_proxy` the address at which a node gets its credentials."""
    exceptions = [variables[name] for name in _NO_PROXY if name in variables]
    has_proxy = any(value for name, value in variables.items() if name.lower() in _PROXIES)
    if not has_proxy or exceptions[:1] == ["*"]:
        return dict(variables)
    hosts = [host.strip() for text in exceptions for host in text.split(",") if host.strip()]
    return {**variables, **dict.fromkeys(_NO_PROXY, ",".join(dict.fromkeys([*hosts, *_DIRECT])))}


@accepts_placeholders
def _write_env(variables: Mapping[str, str], as_given: bool) -> str:
    text, delimiter = exports(variables if as_given else with_no_proxy(variables)), "END"
    while delimiter in text.split("\n"):
        delimiter += "_"
    return f"mkdir -p ~/.ray && cat > {ENV_FILE} <<'{delimiter}'\n{text}{delimiter}\n"


def setup_commands(
    spec: Ec2ClusterSpec, node: Ec2Node, role: Role, env_as_given: bool = False
) -> list[str]:
    versions = command_line(spec.python_version, spec.ray_version)
    commands = [
        _write_env(
            ray_start.variables(node.ports, role, spec.uses_token()) | node.env, env_as_given
        ),
        f"source {ENV_FILE}; bash {INSTALLER} {versions}",
    ]
    if packages := [*spec.pip, *node.pip]:
        # Naming Ray stops a package from moving it to another version on some nodes.
        commands.append(command_line(*PIP_INSTALL, f"ray=={spec.ray_version}", *packages))
    return [*commands, *spec.setup_commands, *node.setup_commands]


@accepts_placeholders
def _ray_start(mode: str, flags: Mapping[str, str]) -> str:
    passed = {flag: flags[flag] for flag in sorted(flags) if flag not in RESOURCE_FLAGS}
    return " ".join(["ray start", mode, *ray_start.shell_flags(passed)])


def head_start_commands(spec: Ec2ClusterSpec) -> list[str]:
    # The autoscaler is a service of its own, so that edits can restart it and nothing else.
    mode = f"--head --block --no-monitor --autoscaling-config={BOOTSTRAP_CONFIG}"
    flags = ray_start.flags(spec.head.ports, "head") | spec.head.start_params
    return [concat(START_PREFIX, "exec ", _ray_start(mode, flags))]


def worker_start_commands(spec: Ec2ClusterSpec) -> list[str]:
    # Ray's autoscaler exports both variables. Nothing between here and there may expand them.
    mode = f"--address=$RAY_HEAD_IP:{spec.ports.gcs}"
    commands = {
        name: _ray_start(mode, ray_start.flags(group.ports, "workers") | group.start_params)
        for name, group in spec.workers.items()
    }
    if len(set(commands.values())) == 1:
        return ["ray stop", concat(START_PREFIX, next(iter(commands.values())))]
    # Ray has one list of start commands for all node types.
    return [
        "ray stop",
        *(
            concat(START_PREFIX, f'[ "$RAY_NODE_TYPE_NAME" != {command_line(name)} ] || ', command)
            for name, command in commands.items()
        ),
    ]
