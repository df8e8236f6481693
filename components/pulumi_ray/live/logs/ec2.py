"""The logs of a cluster on EC2: from its head, or else from CloudWatch or the head's report."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import CommandError
from pulumi_ray.core.problems import listed, suggestion
from pulumi_ray.live import tunnel
from pulumi_ray.live.aws import explain_aws_errors
from pulumi_ray.live.cluster import Cluster
from pulumi_ray.live.ec2 import Ec2Cluster
from pulumi_ray.live.logs import cloudwatch
from pulumi_ray.live.logs.lines import HEAD, Lines, Note, Request, first_of
from pulumi_ray.live.logs.ray_files import File, Found, RayFiles
from pulumi_ray.remote.shared import bucket, fleet, log_files


class Ec2Logs:
    def __init__(
        self,
        cluster: Ec2Cluster,
        connection: Json,
        open_cluster: Callable[[], AbstractContextManager[Cluster]],
        request: Request,
    ) -> None:
        self._cluster, self._connection = cluster, connection
        self._open_cluster, self._request = open_cluster, request
        with explain_aws_errors():
            self._config = yaml_reader.safe_load(cluster.read(bucket.CLUSTER_YAML))

    def read(self) -> Lines:
        worker = self._request.setup
        if worker is None:
            return first_of(self._from_head, self._from_cloudwatch)
        if worker in (HEAD, self._connection["head"] or HEAD):
            self._request = self._request._replace(setup=HEAD)
            return first_of(self._from_cloudwatch, self._head_from_report)
        groups = [*self._config["available_node_types"]]
        groups[groups.index(self._config["head_node_type"])] = HEAD
        if worker not in ("", *groups) and not worker.startswith("i-"):
            fix = suggestion(worker, groups, f"Use {listed([*groups, 'an instance id'], 'or')}.")
            raise CommandError(f"The cluster has no group {worker}", fix)
        return first_of(self._from_head, self._from_cloudwatch, self._workers_from_report)

    def _from_head(self) -> Lines:
        request = self._request
        with tunnel.connect(self._open_cluster) as (dashboard, token):
            files = RayFiles(dashboard, token, request.follow)
            if request.is_for_work:
                yield from files.job(request.job)
            elif request.autoscaler:
                file = File(files.head(), cloudwatch.AUTOSCALER_FILE)
                yield from files.read(lambda: Found([file]))
            else:
                yield from self._worker_setup(files, request.setup or "")

    def _worker_setup(self, files: RayFiles, worker: str) -> Lines:
        """Read the latest worker's setup. When following, also that of each later worker."""
        head, pattern = files.head(), re.compile(cloudwatch.setup_pattern(worker))

        def by_instance() -> dict[str, str]:
            names = files.names(head, log_files.worker_setup("*", "*"))
            return {match["instance"]: match[0] for match in map(pattern.fullmatch, names) if match}

        names = by_instance()
        if not (names or self._request.follow):
            cause = f"The head has no log of the setup of {worker or 'a worker'}"
            raise CommandError(cause, "If none has been launched, `pulumi-ray status` says why.")
        launches = self._launch_times() if len(names) > 1 else {}
        earlier = sorted(names, key=lambda instance: launches.get(instance, 0))
        if names:
            yield Note(f"From the head: {names[earlier.pop()]}.")
        if earlier:
            yield Note(f"For an earlier worker, give --setup {listed(earlier[:-4:-1], 'or')}.")

        def find() -> Found:
            later = {key: name for key, name in by_instance().items() if key not in earlier}
            prefix = "[{}] " if self._request.follow else ""
            return Found([File(head, name, prefix.format(key)) for key, name in later.items()])

        yield from files.read(find)

    @explain_aws_errors()
    def _launch_times(self) -> dict[str, float]:
        """EC2 lists a terminated instance too, for about an hour."""
        ours = {"Name": f"tag:{fleet.CLUSTER_TAG}", "Values": [self._connection["cluster"]]}
        pages = self._cluster.client("ec2").get_paginator("describe_instances")
        instances = pages.paginate(Filters=[ours]).search("Reservations[].Instances[]")
        return {node["InstanceId"]: node["LaunchTime"].timestamp() for node in instances}

    def _from_cloudwatch(self) -> Lines:
        if not (group := dig(self._config, "metadata", "logs", "group")):
            raise CommandError(
                "The cluster has no `logs` setting, so a log is only on its node's disk",
                "Set `logs: {retention_days: 30}` to keep later ones in CloudWatch.",
            )
        with explain_aws_errors():
            client = self._cluster.client("logs")
        yield from cloudwatch.read(client, group, self._request, self._connection["head"])

    def _head_from_report(self) -> Lines:
        with explain_aws_errors():
            latest = self._cluster.read_report()
        if not latest:
            raise CommandError("No head has reported", "To see why, run `pulumi-ray status`.")
        yield Note("From the head's report. The whole output is in ~/.ray/setup.log on the head.")
        yield from latest["steps"]
        yield from latest["detail"].splitlines()

    def _workers_from_report(self) -> Lines:
        with explain_aws_errors():
            groups = dig(self._cluster.read_report(), "groups") or {}
        failures = {
            name: group["failure"]
            for name, group in groups.items()
            if group["failure"] and self._request.setup in ("", name)
        }
        if not failures:
            raise CommandError("The head has reported no failure of it", "")
        for name, failure in failures.items():
            yield Note(
                f"From the head's report, group {name} failed at the step: {failure['step']}"
            )
            yield from failure["detail"].splitlines()
