"""A deployed EC2 cluster whose instances have really booted."""

import shlex
import time
from typing import Any

from sandbox.core import Sandbox

# A head with no CPU leaves the task to a worker. The array is too big to travel inline.
_TASK = """
import ray
ray.init(address="auto", logging_level="ERROR", log_to_driver=False)
where = ray.remote(num_cpus=1)(lambda blob: (ray.util.get_node_ip_address(), blob))
print(ray.get(where.remote(bytes(2**21)), timeout={timeout})[0])
"""


class BootedCluster:
    def __init__(self, sandbox: Sandbox, name: str) -> None:
        self.sandbox, self.name = sandbox, name

    def instances(self, kind: str = "*", states: str = "pending running") -> list[dict[str, Any]]:
        filters = {
            "tag:ray-cluster-name": [self.name],
            "tag:ray-node-type": [kind],
            "instance-state-name": states.split(),
        }
        response = self.sandbox.aws("ec2").describe_instances(
            Filters=[{"Name": name, "Values": values} for name, values in filters.items()]
        )
        return [
            instance
            for reservation in response["Reservations"]
            for instance in reservation["Instances"]
        ]

    @property
    def head(self) -> str:
        (head,) = self.instances("head")
        return str(head["InstanceId"])

    def run(self, command: str, timeout: int = 120) -> str:
        """Run a command on the head, as the user that runs Ray."""
        return self.sandbox.hosts.run(self.head, command, timeout=timeout).stdout.strip()

    def try_task(self, timeout: int = 60) -> dict[str, Any] | None:
        """Run a task, and return the worker on which it ran, or None if it timed out."""
        command = f"timeout {timeout + 20} python3 -c {shlex.quote(_TASK.format(timeout=timeout))}"
        result = self.sandbox.hosts.run(self.head, command, timeout=timeout + 40, check=False)
        printed = result.stdout.split()
        workers = (
            worker for worker in self.instances("worker") if worker["PrivateIpAddress"] in printed
        )
        return next(workers, None) if result.returncode == 0 else None

    def task(self, timeout: int = 300) -> dict[str, Any]:
        """Run a task, retrying while Ray starts, and return the worker on which it ran."""
        deadline = time.monotonic() + timeout
        while not (worker := self.try_task()):
            if time.monotonic() > deadline:
                logs = [self.sandbox.hosts.logs(node["InstanceId"]) for node in self.instances()]
                raise TimeoutError("\n".join([f"no task ran in {timeout} s", *logs]))
            time.sleep(0.5)
        return worker
