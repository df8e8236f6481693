"""Two EC2 clusters that really boot, with custom ports and the firewall on. Tests run in order."""

import base64
import hashlib
import json
import re
import shlex

import pytest
import yaml

from sandbox import PulumiError, Sandbox, Unavailable, iam
from sandbox.cluster import BootedCluster
from sandbox.processes import wait_until
from tests.support import CUSTOM_PORTS, changed, config, written_files

pytestmark = pytest.mark.boots

TRAIN = "ec2.clusters.train"
COMMAND = (
    r"""printf '%s|' "$USER" `echo "t'ick"` '$RAY_HEAD_IP' "${GREETING}" $((6*7))! > ~/proof # é"""
)
GREETING = 'it\'s `$HOME`\n"{{ x }}"'


class Deployment(BootedCluster):
    def __init__(self, sandbox, name, settings):
        self.stack, self.settings = sandbox.stack(name, config(settings)), settings
        super().__init__(sandbox, None)
        self.heads = []

    def up(self, changes=()):
        self.settings = changed(self.settings, dict(changes))
        self.stack.configure(config(self.settings))
        self.stack.up()
        self.outputs = self.stack.outputs()["ec2"]["clusters"]["train"]
        self.name = self.outputs["cluster_name"]
        self.heads.append(self.head)
        return self

    def pid(self, pattern):
        return self.run(f"pgrep -of {shlex.quote(pattern)} || true")

    def nodes(self):
        # Ray would otherwise print the autoscaler's events among the script's own lines.
        script = (
            "import ray; ray.init(log_to_driver=False); "
            "print('alive:', sum(node['Alive'] for node in ray.nodes()))"
        )
        return int(re.search(r"alive: (\d+)", self.run(f"python3 -c {shlex.quote(script)}"))[1])


GCS, AUTOSCALER = "/[g]cs_server ", "[r]ay.autoscaler.v2.monitor"


@pytest.fixture(scope="module")
def sandbox():
    try:
        with Sandbox(kubernetes=False, boot=True) as booting:
            yield booting
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def settings(sandbox):
    ec2 = sandbox.aws("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.40.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.40.0.0/20")["Subnet"]["SubnetId"]
    cluster = {
        "head": {"instance_type": "m6i.large", "start_params": {"num-cpus": 0}},
        "workers": {"cpu": {"instance_type": "c6i.large", "min": 1, "max": 1}},
        "setup_commands": [COMMAND],
        "env": {"GREETING": GREETING},
    }
    return {
        "ports": CUSTOM_PORTS,
        "probes": {"period_seconds": 3, "failure_threshold": 4},
        "allow": {"dashboard": ["10.8.0.0/16"]},
        "tags": {"team": "ml"},
        "network": {"existing": {"vpc_id": vpc, "subnet_ids": [subnet]}},
        "ec2": {"clusters": {"train": cluster}},
    }


@pytest.fixture(scope="module")
def new(sandbox, settings):
    """The image has this version of Ray."""
    return Deployment(sandbox, "new", settings).up({"ray_version": "2.61.0"})


@pytest.fixture(scope="module")
def old(sandbox, settings):
    """This one is installed at boot."""
    changes = {"ray_version": "2.51.1", f"{TRAIN}.orphan_timeout_minutes": 1}
    return Deployment(sandbox, "old", settings).up(changes)


def test_a_green_up_means_that_ray_answers(new):
    assert new.nodes() >= 1
    assert new.run("test -e ~/.ray/venv || echo skipped") == "skipped"


def test_a_command_arrives_as_typed_and_has_its_effect_on_a_worker(new):
    assert COMMAND in new.run("cat /etc/ray/cluster.yaml")
    proof = new.sandbox.hosts.run(new.task()["InstanceId"], "cat ~/proof").stdout
    assert proof == f"ubuntu|t'ick|$RAY_HEAD_IP|{GREETING}|42!|"


def test_the_units_pass_systemds_own_verifier(new):
    assert new.run("sudo systemd-analyze verify /etc/systemd/system/ray-*.service 2>&1") == ""
    command = "sudo systemd-analyze verify /etc/systemd/system/*ray*.service 2>&1"
    assert new.sandbox.hosts.run(new.task()["InstanceId"], command).stdout == ""


def test_the_dashboard_is_open_to_ssm_and_allow_alone(new):
    address, port = new.outputs["gcs_address"].split(":")[0], CUSTOM_PORTS["dashboard"]
    assert new.run(f": </dev/tcp/127.0.0.1/{port} && echo open") == "open"
    assert new.sandbox.hosts.reaches("10.8.0.7", address, port)
    assert not new.sandbox.hosts.reaches("10.9.0.7", address, port)
    assert not new.sandbox.hosts.reaches("10.8.0.7", address, CUSTOM_PORTS["gcs"])


def test_the_token_and_the_key_stay_secret(new):
    words = shlex.split(new.outputs["token_command"])
    found = new.sandbox.aws("ssm").get_parameter(
        Name=words[words.index("--name") + 1], WithDecryption=True
    )
    token = found["Parameter"]["Value"]
    assert token == new.run("cat ~/.ray/auth_token")
    key = new.run("cat ~/.ray/ssh_key").splitlines()[2]
    places = [json.dumps(new.stack.state()), new.run("sudo journalctl; cat /tmp/ray/*/logs/*.*")]
    places += [user_data(new, each["InstanceId"]) for each in new.instances()]
    assert not any(secret in place for place in places for secret in (token, key))
    assert "401" in new.run(
        "python3 -c 'import requests, sys; print(requests.get(sys.argv[1]))' "
        f"{new.outputs['dashboard_url']}/api/jobs/"
    )


def user_data(cluster, instance):
    found = cluster.sandbox.aws("ec2").describe_instance_attribute(
        InstanceId=instance, Attribute="userData"
    )
    return base64.b64decode(found["UserData"]["Value"]).decode()


def test_scaling_up_leaves_the_head_and_a_running_job_alone(new):
    head, worker, gcs = new.head, new.task()["InstanceId"], new.pid(GCS)
    job = "until [ -e /tmp/go ]; do sleep 1; done"
    new.run(
        f"ray job submit --no-wait --submission-id long --entrypoint-num-cpus 1 -- bash -c '{job}'"
    )
    wait_until(lambda: "RUNNING" in new.run("ray job status long"), "the job to start")

    new.up({f"{TRAIN}.workers.cpu.min": 2, f"{TRAIN}.workers.cpu.max": 2})
    wait_until(lambda: new.nodes() == 3, "a second worker to join", 240)
    assert (new.head, new.pid(GCS)) == (head, gcs)
    assert "RUNNING" in new.run("ray job status long")
    new.sandbox.hosts.run(worker, "touch /tmp/go")
    wait_until(lambda: "succeeded" in new.run("ray job status long"), "the job to succeed")


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_dead_or_hung_autoscaler_comes_back_and_launches(new, signal):
    autoscaler, gcs = new.pid(AUTOSCALER), new.pid(GCS)
    new.run(f"kill -{signal} {autoscaler}")
    wait_until(lambda: new.pid(AUTOSCALER) not in ("", autoscaler), "a new autoscaler", 120)
    lost = [each["InstanceId"] for each in new.instances("worker")]
    if signal == "STOP":
        new.up({f"{TRAIN}.workers.cpu.min": 1, f"{TRAIN}.workers.cpu.max": 1})
    else:
        new.sandbox.aws("ec2").terminate_instances(InstanceIds=lost)
        assert new.task()["InstanceId"] not in lost
    assert new.pid(GCS) == gcs


def test_killing_gcs_ends_in_a_working_cluster(new):
    gcs = new.pid(GCS)
    new.run(f"kill -KILL {gcs}")
    wait_until(lambda: new.pid(GCS) not in ("", gcs), "a new GCS", 120)
    assert new.task()


def test_a_rebooted_head_comes_up_with_the_current_settings(new):
    since = new.run("cat /proc/1/stat | cut -d' ' -f22")
    new.sandbox.hosts.reboot(new.head)
    assert new.task()
    assert new.run("cat /proc/1/stat | cut -d' ' -f22") != since
    live = new.sandbox.aws("s3").get_object(Bucket=new.name, Key="cluster.yaml")["Body"].read()
    assert new.run("cat /etc/ray/cluster.yaml") == live.decode().strip()


def test_a_new_head_gets_a_large_yaml_the_same_address_and_new_workers(new):
    head, address = new.head, new.outputs["dashboard_url"]
    workers = {each["InstanceId"] for each in new.instances("worker")}
    new.up({"ports.gcs": 61380, f"{TRAIN}.env.LARGE": "x" * 20_000})
    assert new.head != head
    assert new.outputs["dashboard_url"] == address
    assert new.task()["InstanceId"] not in workers
    assert not workers & {each["InstanceId"] for each in new.instances()}

    files = written_files(user_data(new, new.head))
    text = new.run("cat /etc/ray/cluster.yaml") + "\n"
    assert "/etc/ray/cluster.yaml" not in files
    assert hashlib.sha256(text.encode()).hexdigest() in files["/etc/ray/boot.env"]
    assert yaml.safe_load(text)["metadata"]["gcs_port"] == 61380


@pytest.mark.parametrize("which", ["new", "old"])
def test_a_worker_runs_a_task_and_a_job_succeeds(request, which):
    cluster = request.getfixturevalue(which)
    worker = cluster.task()["InstanceId"]
    versions = "ray --version; python3 --version"
    assert cluster.settings["ray_version"] in cluster.run(versions)
    assert cluster.sandbox.hosts.run(worker, versions).stdout.strip() == cluster.run(versions)
    address = cluster.outputs["dashboard_url"]
    job = f"ray job submit --address {address} --entrypoint-num-cpus 1 -- echo hello"
    assert "succeeded" in cluster.run(job)


def test_the_heads_policy_allows_what_it_did_and_no_strangers_instance(new, old):
    for cluster in (new, old):
        policies = iam.role_policies(cluster.sandbox.aws("iam"), cluster.outputs["head_role_arn"])
        calls = [call for head in set(cluster.heads) for call in cluster.sandbox.calls(head)]
        assert {"ec2:RunInstances", "ec2:CreateTags", "s3:PutObject"} <= {c.action for c in calls}
        assert [denial for call in calls for denial in iam.denials(policies, call)] == []

    def termination(cluster):
        (worker, *_) = cluster.instances("worker")
        return iam.terminate(worker["InstanceId"], {t["Key"]: t["Value"] for t in worker["Tags"]})

    assert iam.denials(policies, termination(old)) == []
    assert iam.denials(policies, termination(new))


def test_destroy_ends_this_clusters_instances_and_no_others(new, old):
    others = {each["InstanceId"] for each in old.instances()}
    new.run(
        "sudo systemctl stop ray-head ray-autoscaler"
    )  # or it would end a stopped worker itself
    new.sandbox.aws("ec2").stop_instances(InstanceIds=[new.instances("worker")[0]["InstanceId"]])
    new.stack.destroy()
    assert new.instances(states="pending running stopping stopped") == []
    names = [each["Name"] for each in new.sandbox.aws("ssm").describe_parameters()["Parameters"]]
    assert not any(new.name in name for name in names)
    assert {each["InstanceId"] for each in old.instances()} == others
    assert old.task()


def test_without_the_gcs_rule_a_worker_stays_out_and_ends_itself(old):
    ec2, group = old.sandbox.aws("ec2"), old.outputs["head_security_group_id"]
    rules = ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [group]}])
    (rule,) = [r for r in rules["SecurityGroupRules"] if r["FromPort"] == CUSTOM_PORTS["gcs"]]
    ec2.revoke_security_group_ingress(
        GroupId=group, SecurityGroupRuleIds=[rule["SecurityGroupRuleId"]]
    )
    (inside,) = old.instances("worker")
    ec2.terminate_instances(InstanceIds=[inside["InstanceId"]])

    wait_until(lambda: old.instances("worker"), "a new worker", 120)
    assert old.try_task(timeout=30) is None
    # From here on only the worker can end itself.
    head, last = old.head, old.instances("worker")[-1]["InstanceId"]
    ec2.terminate_instances(InstanceIds=[head])
    wait_until(lambda: not old.instances("worker"), "the worker to end itself", 150)
    ended = [call for call in old.sandbox.calls(head) if call.action == "ec2:TerminateInstances"]
    assert last not in str(ended)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ray_version": "2.99.0"}, "failed at the step: install Ray"),
        (
            {"ray_version": "2.61.0", f"{TRAIN}.setup_commands": ["echo no luck; exit 3"]},
            "exit status 3",
        ),
    ],
    ids=["install", "setup"],
)
def test_up_fails_with_the_boot_step_that_went_wrong(old, changes, words):
    with pytest.raises(PulumiError, match=words):
        old.up(changes)
