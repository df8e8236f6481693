"""A user's own image, code, secrets, bucket and logs, on booted instances."""

import json
import secrets
import shlex
import subprocess
import sys

import pytest

from sandbox import iam
from sandbox.node.images import ray_image
from sandbox.processes import wait_until
from tests.e2e.booted import GCS, TRAIN, Deployment, in_two_zones, user_data
from tests.e2e.conftest import sandbox_or_skip
from tests.support import CUSTOM_PORTS, changed

pytestmark = [pytest.mark.boots, pytest.mark.slow, pytest.mark.soak]

TOKEN, KEY, ROTATED = (f"it's $HOME\n{secrets.token_hex(8)}" for _ in range(3))
# The image has no boto3, so the job makes a bare request, with the node's key as its name.
TRAIN_PY = """
import getpass, json, os, pathlib, socket, sys, urllib.request
seen = {
    "version": pathlib.Path(__file__).with_name("version").read_text(),
    "host": socket.gethostname(),
    "user": getpass.getuser(),
    "in_container": os.path.exists("/.dockerenv"),
    "set_up": pathlib.Path.home().joinpath("proof").read_text(),
    "secrets": [os.environ[name][::-1] for name in ("HF_TOKEN", "WANDB_API_KEY")],
}
scope = os.environ["AWS_ACCESS_KEY_ID"] + "/20260101/eu-west-1/s3/aws4_request"
headers = {"Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"}
url = os.environ["AWS_ENDPOINT_URL"] + "/runs/out/" + sys.argv[1]
headers["Content-Type"] = "application/json"
body = json.dumps(seen).encode()
print("done with", sys.argv[1])
urllib.request.urlopen(urllib.request.Request(url, body, headers, method="PUT"))
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    for name, text in {"train.py": TRAIN_PY, "version": "first", "old": ""}.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def work(app):
    with (
        sandbox_or_skip(kubernetes=False, boot=True) as sandbox,
        sandbox.hosts.with_docker("train:1", ray_image("2.61.0")) as image,
    ):
        sandbox.aws("ssm").put_parameter(Name="/ml/hf", Value=TOKEN, Type="SecureString")
        stored = json.dumps({"api-key": KEY})
        sandbox.aws("secretsmanager").create_secret(Name="ml/wandb", SecretString=stored)
        region = {"LocationConstraint": "eu-west-1"}
        sandbox.aws("s3").create_bucket(Bucket="runs", CreateBucketConfiguration=region)
        sandbox.hosts.add_cloudwatch_agent()
        own = {
            "logs": {"retention_days": 7},
            "container": {"image": image},
            "files": {"/opt/app": str(app)},
            "secret_env": {
                "HF_TOKEN": {"ssm": "/ml/hf"},
                "WANDB_API_KEY": {"secrets_manager": "ml/wandb", "key": "api-key"},
            },
            "iam": {"s3_write": ["s3://runs/out"]},
            "env": {
                "GREETING": "it's `x`",
                "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": 200_000_000,
            },
            "setup_commands": ['echo -n "$GREETING ${#HF_TOKEN} $(cat /opt/app/version)" >proof #'],
        }
        settings = in_two_zones(cpu={"instance_type": "c6i.large"}) | {"ports": CUSTOM_PORTS}
        yield Deployment(sandbox, "work", changed(settings, {TRAIN: own})).up()


def job(work, name, *flags):
    """What the job has written to its bucket."""
    submit = ["ray", "job", "submit", "--address", work.outputs["dashboard_url"], *flags]
    work.run(shlex.join([*submit, "--", "python3", "/opt/app/train.py", name]))
    return json.load(work.sandbox.aws("s3").get_object(Bucket="runs", Key=f"out/{name}")["Body"])


def on_worker(work, command, **options):
    (worker,) = work.instances("worker")
    return work.sandbox.hosts.run(worker["InstanceId"], command, **options)


def printed(work, *words):
    """What the command prints, and what it says about that."""
    place = {"cwd": work.stack.path, "env": work.stack.env | {"AWS_REGION": "eu-west-1"}}
    argv = [sys.executable, "-m", "pulumi_ray.cli", *words]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120, **place)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, done.stderr


def sent_by(work, node):
    """The text of each of a node's streams in CloudWatch."""
    logs, group = work.sandbox.aws("logs"), {"logGroupName": work.outputs["log_group"]}
    streams = logs.describe_log_streams(**group, logStreamNamePrefix=node)["logStreams"]
    return {
        name: "".join(
            event["message"] for event in logs.get_log_events(**group, logStreamName=name)["events"]
        )
        for name in (stream["logStreamName"] for stream in streams)
    }


@pytest.mark.step
def test_a_job_runs_from_files_in_the_container_on_a_worker_with_its_secrets(work):
    assert job(work, "first", "--entrypoint-num-cpus=1") == {
        "version": "first",
        "host": on_worker(work, "hostname").stdout.strip(),
        "user": "ray",
        "in_container": True,
        "set_up": f"it's `x` {len(TOKEN)} first",
        "secrets": [TOKEN[::-1], KEY[::-1]],
    }
    (work.first_worker,) = work.workers()["cpu"]


def test_logs_come_from_the_head_and_cloudwatch_has_them_too(work):
    in_group = ("--log-group", work.outputs["log_group"])
    for words, text in [
        (["--follow"], "done with first"),
        (["--setup", "cpu"], "Ray runtime started"),
        (["--autoscaler"], "INFO"),
    ]:
        output, source = printed(work, "logs", "train", *words)
        assert (text in output, "CloudWatch" in source) == (True, False), output + source
        assert text in printed(work, "logs", "train", *words, *in_group)[0]
    assert "Node status" in printed(work, "connect", "train", "--", "ray", "status")[0]


@pytest.mark.step
def test_an_edit_reaches_the_worker_with_no_restart_and_spares_what_a_job_wrote(work, app):
    def pids():
        return work.pid(GCS), on_worker(work, "pgrep -x raylet").stdout

    before = pids()
    on_worker(work, "~/.ray/run touch /opt/app/checkpoint")
    (app / "version").write_text("second")
    (app / "old").unlink()
    work.up()
    listing = "~/.ray/run 'ls /opt/app; cat /opt/app/version'"
    assert work.run(listing).split() == ["train.py", "version", "second"]
    assert on_worker(work, listing).stdout.split() == [
        "checkpoint",
        "train.py",
        "version",
        "second",
    ]
    assert pids() == before


def test_no_secret_is_in_the_state_user_data_s3_logs_or_a_command_line(work):
    s3 = work.sandbox.aws("s3")
    places = [json.dumps(work.stack.state()), work.output]
    for obj in s3.list_objects_v2(Bucket=work.name)["Contents"]:
        places.append(repr(s3.get_object(Bucket=work.name, Key=obj["Key"])["Body"].read()))
    everything = (
        "sudo journalctl; sudo docker inspect ray; sudo cat /proc/[0-9]*/cmdline; "
        "sudo find /tmp/ray/*/logs ~/.ray/*.json ~/.ray/*.log /etc/ray -type f -exec cat {} +"
    )
    for node in (node["InstanceId"] for node in work.instances()):
        output = work.sandbox.hosts.run(node, everything, check=False).stdout
        assert "raylet" in output
        places += [output, user_data(work, node), *sent_by(work, node).values()]
    for secret in (TOKEN[-16:], KEY[-16:], work.run("cat ~/.ray/auth_token")):
        assert not any(secret in place for place in places)


def test_each_role_allows_what_its_nodes_did(work):
    for node, role in zip([work.head, *work.workers()["cpu"]], ["head", "worker"], strict=True):
        policies = iam.role_policies(work.sandbox.aws("iam"), work.outputs[f"{role}_role_arn"])
        calls = work.sandbox.calls(node)
        assert {"ecr:GetAuthorizationToken", "secretsmanager:GetSecretValue", "s3:GetObject"} <= {
            call.action for call in calls
        }
        assert {denial for call in calls for denial in iam.denials(policies, call)} == set()


def test_an_image_with_another_ray_is_refused_with_both_versions(work):
    settings = on_worker(work, "cat ~/.ray/node.json").stdout.replace("2.61.0", "2.60.0")
    done = on_worker(work, f"python3 ~/.ray/agent.py prepare {shlex.quote(settings)}", check=False)
    assert done.returncode == 1
    assert "has Ray 2.61.0 and Python 3.12" in done.stderr
    assert "the settings say Ray 2.60.0" in done.stderr


@pytest.mark.step
def test_a_restart_leaves_no_old_ray_in_the_container_and_reads_the_secrets_again(work):
    old = work.pid(GCS)
    work.sandbox.aws("ssm").put_parameter(Name="/ml/hf", Value=ROTATED, Overwrite=True)
    work.run("sudo systemctl restart ray-node")
    wait_until(lambda: work.pid(GCS) not in ("", old), "a new GCS", 120)
    environment = work.run(f"sudo cat /proc/{work.pid(GCS)}/environ")
    assert ROTATED in environment


@pytest.mark.step
def test_the_head_comes_back_after_a_reboot(work):
    work.sandbox.hosts.reboot(work.head)
    is_up = f"ray job list --address {work.outputs['dashboard_url']} >/dev/null && echo up; true"
    wait_until(lambda: work.run(is_up), "Ray to come back", 240)
    assert job(work, "rebooted")["in_container"]


@pytest.mark.step
def test_suspending_terminates_every_node_and_their_logs_can_still_be_read(work):
    head, worker = work.head, work.first_worker
    work.up({f"{TRAIN}.suspended": True})
    assert work.instances() == []
    assert "done with first" in "".join(sent_by(work, worker).values())
    assert "Ray runtime started" in printed(work, "logs", "train", "--setup", worker)[0]
    of_head = sent_by(work, head)
    assert "Cloud-init" in of_head[f"{head}_boot"]
    assert "prepare the container" in of_head[f"{head}_journal"]
    assert any(name.endswith("monitor.log") for name in of_head)


@pytest.mark.step
def test_the_cluster_resumes_at_the_same_address_and_its_logs_outlive_destroy(work):
    address = work.outputs["dashboard_url"]
    work.up({f"{TRAIN}.suspended": None, f"{TRAIN}.workers": {"cpu": None}})
    assert work.outputs["dashboard_url"] == address
    assert job(work, "resumed")["version"] == "second"
    work.stack.destroy()
    assert work.instances() == []
    assert sent_by(work, work.first_worker)
    assert work.sandbox.aws("s3").list_objects_v2(Bucket="runs")["KeyCount"] == 3
