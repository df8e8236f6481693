"""`pulumi-ray connect`: a tunnel to a cluster's dashboard, for a command or a browser."""

import argparse
import os
import shlex
import sys
import sysconfig
import time
from functools import partial

from pulumi_ray.cli import ray_cli
from pulumi_ray.cli.terminal import print_error, print_line
from pulumi_ray.core.data import drop_empty
from pulumi_ray.live import tunnel
from pulumi_ray.live.programs import Command, run_interactive
from pulumi_ray.live.stack import StackOutputs


def run(arguments: argparse.Namespace) -> int:
    outputs = StackOutputs.read(arguments.stack, arguments.cwd)
    open_cluster = partial(outputs.cluster, outputs.find(arguments.name))
    with tunnel.connect(open_cluster) as (dashboard, token):
        if arguments.command:
            env = _command_env(dashboard.url, token)
            with ray_cli.through_tunnel(Command(arguments.command, env)) as wrapped:
                status = run_interactive(wrapped)
            if status and dashboard.lost:
                print_error(f"The tunnel is broken. {dashboard.lost}")
            return status
        print(dashboard.url, flush=True)
        if token:
            command = f"pulumi-ray {shlex.join(arguments.words)} -- printenv RAY_AUTH_TOKEN"
            print_line(
                "The dashboard asks for a token. To print it: ", (command, "bold"), file=sys.stderr
            )
        print_line("Ctrl-C closes the tunnel.", file=sys.stderr)
        while not (error := dashboard.lost):
            time.sleep(tunnel.POLL_SECONDS)
        raise error


def _command_env(url: str, token: str | None) -> dict[str, str]:
    # A proxy would be sent the token, and could not reach the tunnel.
    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    no_proxy = no_proxy if no_proxy == "*" else ",".join(filter(None, (no_proxy, tunnel.HOST)))
    added = {
        "RAY_ADDRESS": url,
        "RAY_API_SERVER_ADDRESS": url,  # it takes precedence over RAY_ADDRESS
        "RAY_DASHBOARD_ADDRESS": url,  # for `serve`
        "RAY_AUTH_MODE": "token" if token else "disabled",
        "RAY_AUTH_TOKEN": token,
        "no_proxy": no_proxy,
        "NO_PROXY": no_proxy,
        # So that `ray` is found in a virtualenv that is not activated.
        "PATH": os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")]),
    }
    return drop_empty({**os.environ, **added})
