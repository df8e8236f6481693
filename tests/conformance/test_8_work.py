"""A user's own code, a schedule, and a cluster that is suspended."""

import re
import uuid
from contextlib import ExitStack
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pulumi_ray.kubernetes.workloads.placement import node_requirement
from pulumi_ray.upstream import versions
from tests.conformance.deployment import (
    APPLICATION,
    IMAGE,
    NO_CPU,
    PREFIX,
    fetch,
    job,
    plain_pod,
    serving,
    start_client,
    until,
    workload,
)
from tests.conformance.target import KUBERAY
from tests.support import piped

HOST = "kubernetes.io/hostname"
MAIN = """
import os, subprocess, ray

@ray.remote
def report():
    from lib import words
    tool = subprocess.check_output("/opt/tools/bin/say", text=True).strip()
    return os.environ["RAY_NODE_TYPE_NAME"], words.WORD, tool, open("/etc/one.conf").read()

print("found", *ray.get(report.remote()), "and secret", os.path.exists("secret"))
"""


def write(deployment, files):
    """Beside the stack file."""
    for name, text in files.items():
        path = deployment.stack.config_file.parent / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)


def test_a_job_runs_from_its_working_dir_on_an_autoscaled_worker(team):
    own = team("code")
    code = {"main.py": MAIN, "lib/words.py": "WORD = 'one'", ".gitignore": "secret", "secret": ""}
    write(own, {f"src/{name}": text for name, text in code.items()})
    write(own, {"tools/bin/say": "#!/bin/sh\necho tool", "a.conf": "setting"})
    files = {"/opt/tools": "./tools", "/etc/one.conf": "a.conf"}
    scaled = {"head": NO_CPU, "workers": {"cpu": {"max": 1}}}
    own.up({"jobs.a": job("python main.py", working_dir="./src", files=files, **scaled)})
    assert "found cpu one tool setting and secret False" in own.kubectl("logs", "job/a")
    own.assert_clean()

    write(own, {"src/lib/words.py": "WORD = 'two'"})
    assert "working_dir/lib/words.py" in own.stack.preview()
    preview = own.stack.preview("--json")
    assert re.search("Runs again.*working_dir/lib/words.py", piped("diff", preview).out)


@pytest.fixture
def roots_disk(target):
    """A local volume, which honours fsGroup as a cloud's disk does. A hostPath would not."""
    name, kubectl = f"{PREFIX}{uuid.uuid4().hex[:8]}", target.kubectl
    path = f"/var/tmp/{name}"
    (pod,) = plain_pod(name, IMAGE, "sh", "-c", "stat -c %u:%g /disk; test -w /disk || echo denied")
    folder = {"name": "disk", "hostPath": {"path": path, "type": "DirectoryOrCreate"}}
    pod["spec"] |= {"restartPolicy": "Never", "volumes": [folder]}
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "disk", "mountPath": "/disk"}]
    with ExitStack() as cleanup:
        cleanup.callback(kubectl, "delete", "pod,pv", name, "--ignore-not-found", "--wait=false")
        kubectl.apply(pod)
        kubectl("wait", f"pod/{name}", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=4m")
        assert kubectl("logs", name).split() == ["0:0", "denied"]
        node = kubectl.get("node", kubectl.get("pod", name)["spec"]["nodeName"])
        on_node = node_requirement(HOST, [node["metadata"]["labels"][HOST]])
        shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        volume = shared | {
            "capacity": {"storage": "1Gi"},
            "local": {"path": path},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        }
        kind = {"apiVersion": "v1", "kind": "PersistentVolume"}
        kubectl.apply(kind | {"metadata": {"name": name}, "spec": volume})
        claim = shared | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
        yield kind | {"kind": "PersistentVolumeClaim", "metadata": {"name": "disk"}, "spec": claim}


def test_a_job_writes_to_a_claim_as_user_1000(roots_disk, team):
    own = team("claim")
    own.add(roots_disk)
    disk = {"mount_path": "/disk", "source": {"persistentVolumeClaim": {"claimName": "disk"}}}
    command = "echo kept > /disk/a && stat -c 'owner %u' /disk/a && cat /disk/a && rm /disk/a"
    own.up({"jobs.a": job(command, volumes={"disk": disk})})
    assert "owner 1000\nkept" in own.kubectl("logs", "job/a")


def test_a_tag_reaches_the_pods_of_a_cluster_and_replaces_nothing(team):
    own = team("tags")
    own.up({"clusters.a": workload(suspended=True)})
    uid = own.uid("raycluster", "a")
    own.up({"clusters.a.tags.team": "new"})
    head = own.kubectl.get("raycluster", "a")["spec"]["headGroupSpec"]
    assert head["template"]["metadata"]["labels"]["team"] == "new"
    assert own.uid("raycluster", "a") == uid
    own.up({"clusters.a.tags.team": "newer", "clusters.a.env.NEW": "1"})
    assert own.uid("raycluster", "a") != uid


def test_a_service_moves_to_new_code(team):
    own = team("serves-code")
    write(own, {"src/greeter.py": APPLICATION})
    own.up({"services.a": workload(serve_config=serving(), working_dir="src")})
    start_client(own)
    url = own.stack.outputs()["kubernetes"]["services"]["a"]["serve_url"]
    assert fetch(own, url).startswith("200 hello")

    write(own, {"src/greeter.py": APPLICATION.replace('"hello"', '"edited"')})
    own.up()
    until(lambda: fetch(own, url).startswith("200 edited"), "the new code to answer", 30)
    until(lambda: len(own.kubectl.find("rayclusters")) == 1, "the old cluster to go")
    own.up()
    assert len(own.kubectl.find("configmaps", "pulumi-ray/workload")) == 1


@pytest.mark.skipif(not versions.CRON_TIME_ZONE.holds(kuberay=KUBERAY), reason="KubeRay lacks it")
def test_a_schedule_fires_in_its_time_zone(platform):
    """In the platform's own stack, which must turn the operator's gate on."""
    settings = workload(entrypoint="python train.py", working_dir="./app", schedule="@yearly")
    zone = ZoneInfo("Asia/Kolkata")
    start = datetime.now(zone)
    platform.up({"jobs.tick": settings | {"clean_up_delay_seconds": 600}})

    # Time for an update twice as slow, and for the seconds that a schedule drops.
    # In UTC that time is hours away.
    now = datetime.now(zone)
    soon = now + 2 * (now - start) + timedelta(minutes=1)
    schedule = f"{soon.minute} {soon.hour} * * *"
    platform.up({"jobs.tick.schedule": schedule, "jobs.tick.time_zone": "Asia/Kolkata"})

    def ended():
        runs = platform.kubectl.find("rayjobs", "ray.io/cronjob-name=tick")
        return [each for each in runs if each.get("status", {}).get("endTime")]

    (run,) = until(ended, "a run to end", 600)
    assert run["status"]["jobStatus"] == "SUCCEEDED"
    name = run["metadata"]["name"]
    assert "The slope is 3.00." in platform.kubectl("logs", f"job/{name}")
    # So `queue` is refused with a schedule.
    assert platform.kubectl.get("podgroup", f"ray-{name}-pg")["spec"]["queue"] == "default"
    command = platform.stack.outputs()["kubernetes"]["jobs"]["tick"]["token_command"]
    assert platform.shell(command)
    assert platform.stack.changes() == []
    platform.up({"jobs.tick": None, "operator.scheduled_jobs": True})
    assert platform.kubectl.find("rayjobs", "ray.io/cronjob-name=tick") == []


def test_a_suspended_cluster_frees_its_queue_and_comes_back(team):
    # A head asks for 100m, so the queue has room for one.
    own = team("suspend")
    fixed = workload(queue="one", autoscaling=False)
    own.up({"queues.one.capability.cpu": "150m", "clusters.a": fixed})

    def identity():
        token = own.kubectl.get("secret", "a")["data"]
        return own.uid("raycluster", "a"), own.uid("service", "a-head-svc"), token

    before, outputs = identity(), own.stack.outputs()
    own.up({"clusters.a.suspended": True})
    assert own.kubectl.find("pods") == []

    own.up({"clusters.b": fixed | {"ready_timeout_minutes": 3}})
    assert own.pods("head", "cluster.b")
    assert own.stack.changes() == []

    own.up({"clusters.b": None})
    own.up({"clusters.a.suspended": None})
    assert own.pods("head", "cluster.a")
    assert (identity(), own.stack.outputs()) == (before, outputs)
    own.assert_clean()
