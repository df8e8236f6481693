"""`pulumi-ray logs`: prints a log to standard output, and where it is from to standard error."""

import argparse
import sys
from contextlib import closing
from functools import partial

from pulumi_ray.cli import files
from pulumi_ray.cli.terminal import print_line
from pulumi_ray.core.errors import CommandError
from pulumi_ray.live.ec2 import Ec2Cluster
from pulumi_ray.live.kubernetes import KubernetesCluster
from pulumi_ray.live.logs import cloudwatch
from pulumi_ray.live.logs.ec2 import Ec2Logs
from pulumi_ray.live.logs.kubernetes import KubernetesLogs
from pulumi_ray.live.logs.lines import Lines, Note, Request
from pulumi_ray.live.stack import NoClusterError, StackOutputs

_IF_DESTROYED = (
    "A cluster that was destroyed took its logs with it, unless it ran on EC2 with `logs`. Then "
    "give --log-group one of `aws logs describe-log-groups --log-group-name-prefix {prefix}`."
)


def run(arguments: argparse.Namespace) -> int:
    request = Request(arguments.job, arguments.setup, arguments.autoscaler, arguments.follow)
    with closing(_lines(arguments, request)) as lines:
        for line in lines:
            if isinstance(line, Note):
                sys.stdout.flush()
                print_line((line, "dim"), file=sys.stderr)
            else:
                print_line(line)
                if request.follow:
                    sys.stdout.flush()
    return files.FINE


def _lines(arguments: argparse.Namespace, request: Request) -> Lines:
    if arguments.log_group:
        yield from cloudwatch.read(cloudwatch.default_client(), arguments.log_group, request)
        return
    try:
        outputs = StackOutputs.read(arguments.stack, arguments.cwd)
        path = outputs.find(arguments.name)
    except NoClusterError as error:
        hint = _IF_DESTROYED.format(prefix=f"ray-{arguments.name.rpartition('.')[2]}-logs")
        raise CommandError(error.message, f"{error.fix} {hint}") from None
    connection, open_cluster = outputs.connections[path], partial(outputs.cluster, path)
    with open_cluster() as cluster:
        if isinstance(cluster, Ec2Cluster):
            yield from Ec2Logs(cluster, connection, open_cluster, request).read()
        else:
            assert isinstance(cluster, KubernetesCluster)
            yield from KubernetesLogs(cluster.kubectl, connection, open_cluster, request).read()
