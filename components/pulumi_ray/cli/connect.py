"""`pulumi-ray connect`: a tunnel to a cluster's dashboard, for a command or a browser."""

import argparse
import os
import shlex
import sys
import sysconfig

from pulumi_ray.cli.terminal import say
from pulumi_ray.core.data import drop_empty
from pulumi_ray.live import tunnel
from pulumi_ray.live.outputs import Outputs
from pulumi_ray.live.programs import Command, run_interactive
from pulumi_ray.live.stack import cluster_at


def run(arguments: argparse.Namespace) -> int:
    outputs = Outputs.of_stack(arguments.stack, arguments.cwd)
    with (
        cluster_at(outputs.find(arguments.name), outputs) as cluster,
        tunnel.opened(cluster.forwarding) as dashboard,
    ):
        token = cluster.token()
        if arguments.command:
            return run_interactive(Command(arguments.command, _environment(dashboard.url, token)))
        print(dashboard.url, flush=True)
        if token:
            asking = f"pulumi-ray {shlex.join(arguments.words)} -- printenv RAY_AUTH_TOKEN"
            say("It asks for a token, which this prints: ", (asking, "bold"), file=sys.stderr)
        say("Ctrl-C closes the tunnel.", file=sys.stderr)
        raise dashboard.wait()


def _environment(url: str, token: str | None) -> dict[str, str]:
    # A proxy would be sent the token, and could not reach the tunnel.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    direct = direct if direct == "*" else ",".join(filter(None, (direct, tunnel.HOST)))
    ours = {
        "RAY_ADDRESS": url,
        "RAY_API_SERVER_ADDRESS": url,  # it would win
        "RAY_DASHBOARD_ADDRESS": url,  # for `serve`
        "RAY_AUTH_MODE": "token" if token else "disabled",
        "RAY_AUTH_TOKEN": token,
        "no_proxy": direct,
        "NO_PROXY": direct,
        # So that `ray` is found in a virtualenv that is not activated.
        "PATH": os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")]),
    }
    return drop_empty({**os.environ, **ours})
