"""The plugin under Pulumi's real engine, called as a generated SDK calls it."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.core import write_launcher
from sandbox.processes import wait_until

pytestmark = pytest.mark.sandbox(aws=False)

PRELUDE = """
import os, pulumi

class Remote(pulumi.ComponentResource):
    def __init__(self, kind, name, opts=None, **inputs):
        outputs = {"clientAddress": None}
        super().__init__(f"ray:index:{kind}", name, inputs | outputs, opts, remote=True)
"""
LINKED = """
import pulumi_kubernetes as k8s

own = k8s.Provider("own", context="sandbox")
volcano = Remote("Volcano", "volcano", pulumi.ResourceOptions(providers=[own]))
operator = Remote("KubeRayOperator", "kuberay", volcano=volcano)
queue = Remote("VolcanoQueue", "small", volcano=volcano, capability={"cpu": 4})
settings = k8s.core.v1.ConfigMap("settings", opts=pulumi.ResourceOptions(provider=own))
cluster = Remote(
    "RayCluster",
    "notebooks",
    operator=operator,
    queue=queue,
    rayVersion="2.61.0",
    ports={"client": 61001},
    head={"cpu": int(os.environ.get("CPUS", 1))},
    env={"LATE": settings.metadata.uid, "PORT": 5432, "KEY": pulumi.Output.secret("hunter2")},
)
pulumi.export("address", cluster.clientAddress)
"""


@pytest.fixture(scope="module")
def program(sandbox):
    plugin = sandbox.workdir / "bin" / "pulumi-resource-ray"
    write_launcher(plugin, [sys.executable, "-m", "pulumi_ray"])
    config = {"pulumi:disable-default-providers": ["kubernetes"]}
    return lambda source: sandbox.stack("dev", config, PRELUDE + source)


def queues(sandbox):
    objects = sandbox.kubernetes.list("scheduling.volcano.sh/v1beta1", "Queue")
    return [queue["metadata"]["name"] for queue in objects]


def refusal(stack):
    result = stack.run("preview", check=False)
    assert result.returncode
    assert "pulumi_ray/" not in result.stdout + result.stderr  # no traceback of ours
    return result.stdout


def test_linked_components_go_up_on_the_programs_provider_and_down(sandbox, program):
    stack = program(LINKED)
    assert any(step["urn"].endswith("v1:RayCluster::notebooks") for step in stack.changes())
    stack.up()
    assert stack.outputs() == {"address": "ray://notebooks-head-svc.default.svc:61001"}
    cluster = sandbox.kubernetes.get("ray.io/v1", "RayCluster", "notebooks", "default")
    assert cluster["metadata"]["labels"]["volcano.sh/queue-name"] == "small"
    assert '{"name": "PORT", "value": "5432"}' in json.dumps(cluster)
    assert "hunter2" not in json.dumps(cluster)
    assert "notebooks-env-key-" in json.dumps(cluster)
    assert "hunter2" not in json.dumps(stack.state())
    assert stack.changes() == []
    (stored,) = (
        resource for resource in stack.state() if resource["type"] == "ray:index:VolcanoQueue"
    )
    assert stored["outputs"] == {"queueName": "small"}

    stack.env["CPUS"] = "8"  # only the linked queue knows that this cannot fit
    assert "notebooks is refused, with 1 error" in refusal(stack)

    del stack.env["CPUS"]
    more = (os.cpu_count() or 1) + 6  # than Python's default number of threads
    with (stack.path / "stacks/__main__.py").open("a") as source:
        source.write(
            f'for n in range({more}): Remote("VolcanoQueue", f"q{{n}}", volcano=volcano)\n'
        )
    with ThreadPoolExecutor() as pool:
        with sandbox.kubernetes.statuses_paused():  # so each of them waits
            update = pool.submit(stack.up, "--parallel", str(2 * more))
            wait_until(lambda: sum(name[0] == "q" for name in queues(sandbox)) == more, "them all")
        update.result()

    stack.destroy()
    deleted = [
        step["urn"].rpartition("::")[2] for step in sandbox.journal() if step["op"] == "delete"
    ]
    assert deleted.index("notebooks") < deleted.index("small-claim")


def test_a_refusal_shows_no_secret(program):
    secret = 'pulumi.Output.secret({"gcs": 61379})'
    said = refusal(program(f'Remote("RayCluster", "a", rayVersion="2.61.0", ports={secret})\n'))
    assert "property ports has a problem" in said
    assert "61379" not in said
