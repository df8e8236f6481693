"""The command `pulumi-ray`, in the folder of a deployed stack."""

import json
import subprocess
import sys

from pulumi_ray.live.state import recorded_clusters


def status(stack, *name):
    """The one cluster's status. The exit status must agree with it."""
    argv = [sys.executable, "-m", "pulumi_ray.cli", "status", *name, "--format=json"]
    result = subprocess.run(argv, cwd=stack.path, env=stack.env, capture_output=True, text=True)
    assert result.stderr == ""
    (found,) = json.loads(result.stdout).values()
    print(*name, found["faults"], found["notes"])
    assert result.returncode == (not found["healthy"])
    return found


def recorded_connections(stack):
    """What the commands would use, by path, if the stack had no outputs."""
    exported = {"deployment": {"resources": stack.state("--show-secrets")}}
    return {cluster.path: cluster.connection for cluster in recorded_clusters(exported)}
