"""`pulumi-ray shell`: a shell on a cluster's head."""

import argparse

from pulumi_ray.live.outputs import Outputs
from pulumi_ray.live.programs import run_interactive
from pulumi_ray.live.stack import cluster_at


def run(arguments: argparse.Namespace) -> int:
    outputs = Outputs.of_stack(arguments.stack, arguments.cwd)
    with cluster_at(outputs.find(arguments.name), outputs) as cluster:
        return run_interactive(cluster.shell())
