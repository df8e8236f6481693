"""`pulumi-ray shell`: a shell on a cluster's head."""

import argparse

from pulumi_ray.live.programs import run_interactive
from pulumi_ray.live.stack import StackOutputs


def run(arguments: argparse.Namespace) -> int:
    outputs = StackOutputs.read(arguments.stack, arguments.cwd)
    with outputs.cluster(outputs.find(arguments.name)) as cluster:
        return run_interactive(cluster.shell_command())
