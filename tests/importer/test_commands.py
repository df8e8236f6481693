"""A launcher's commands and flags: what is kept can run on our nodes, or is reported."""

import subprocess

import pytest

from pulumi_ray.importer.launcher.environment import launcher_environment
from pulumi_ray.importer.notes import Notes
from tests.support import changed

LAUNCHER = {
    "cluster_name": "a",
    "provider": {"type": "aws", "region": "eu-west-1"},
    "head_node_type": "h",
    "available_node_types": {"h": {"node_config": {"InstanceType": "m6i.large"}}},
}
LAUNCH = "available_node_types.h.node_config"
OWN_AMI = {f"{LAUNCH}.ImageId": "ami-01"}
DOCKER = {"docker": {"container_name": "r", "image": "rayproject/ray:2.55.1"}}
VOLUME = {"run_options": ["-v /efs:/in"]}
APP = {"file_mounts": {"~/app/": "./app", "/data/set/a.csv": "a.csv"}}
MINICONDA = "wget https://a.test/Miniconda3.sh && bash Miniconda3.sh -b"
SCRIPT = "cat > a.sh <<'END'\nit's\nray stop\nEND"
START = "ray start --head"


def converted(changes):
    """The environment, its head, and the notes."""
    notes = Notes(changed(LAUNCHER, changes))
    settings = launcher_environment(notes, "a")
    return settings, settings["ec2"]["clusters"]["a"]["head"], notes


@pytest.mark.parametrize("key", ["setup_commands", "head_start_ray_commands"])
@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("ray stop --force || true", None),
        ("sudo -E timeout 30s ~/env/bin/ray stop; sleep 5", None),
        ("cd /app && source env/bin/activate && uv run ray stop", None),
        ("(ray --logging-level=debug stop &)", None),
        ("python -m ray.scripts.scripts stop", None),
        ("bash -lc 'ray stop'", None),
        ("""tmux new -d "ray stop -f" """, None),
        ("X=$(ray stop)", None),
        ("if which ray; then ray stop; fi", None),
        ("pkill -9 -f raylet", None),
        ("kill -9 $(pgrep raylet)", None),
        ("pip uninstall -y 'ray[default]'", None),
        ("ray stop && rm -rf /tmp/a", "rm -rf /tmp/a"),
        ("mkdir a && \\\n  ray stop", "mkdir a"),
        ("mkdir a\nray stop\nmkdir b", "mkdir a\ntrue\nmkdir b"),
        ("if a; then ray stop; else b; fi", "if a; then true; else b; fi"),
        ('sudo bash -c "a; ray stop; b"', 'sudo bash -c "a; true; b"'),
        ("bash <<END\na\nray stop\nEND", "bash <<END\na\ntrue\nEND"),
        (f"{SCRIPT}\nray stop", f"{SCRIPT}\ntrue"),
        ("a > 'b c' &>d; ray stop", "a > 'b c' &>d; true"),
        ("echo 'use ray stop' > a", ...),
        ("x-ray stop; pkill apt-get", ...),
        ("pip install --user a && pip3 install b --user", "pip install a && pip3 install b"),
        ("sudo -H python3 -m pip install a", "python3 -m pip install a"),
        ("sudo -u ubuntu pip install a", "pip install a"),
        ("sudo /usr/bin/pip3 install a", "pip3 install a"),
        ("python3.8 -m pip install a", "python3 -m pip install a"),
        ("pip install boto3==1.4.8 'botocore==1.35.0'", "pip install boto3 'botocore==1.35.0'"),
        ("pip install numpy<2 a[b]>=1.5,<3 2>1", "pip install 'numpy<2' 'a[b]>=1.5,<3' 2>1"),
        ("sh -c 'pip install a<2'", """sh -c 'pip install "a<2"'"""),
        ("sudo apt install a > log", "sudo apt install a -y > log"),
        ("sudo apt-get install -qy a", ...),
        ("systemctl --user start a", ...),
        ('which ray || pip install -U "ray[default] @ https://a.test/ray-3.0.0-any.whl"', None),
        ("pip install a https://a.test/ray-3.0.0-any.whl && b", "pip install a ray==2.55.1 && b"),
        ("source activate tf && pip install a", "pip install a"),
        ('eval "$(conda shell.bash hook)"; conda activate a; b', "b"),
        ("python -m venv e && . e/bin/activate && pip install a", ...),
        ("A=b apt-get install -y c", "sudo A=b apt-get install -y c"),
    ],
)
def test_what_is_kept(key, given, kept):
    after = [START] if "start" in key else []
    pin = {"head_setup_commands": ["pip install ray==2.55.1"]}
    _, head, notes = converted(pin | {key: [given, *after]})
    kept = given if kept is ... else kept
    assert head.get("setup_commands") == (kept and [kept])
    assert not [each for each in notes.problems if each.severity == "error"]
    if kept != given and not after:
        assert (key, 0) in [each.path for each in (*notes.notes, *notes.problems)]
    if kept not in (given, None):
        subprocess.run(["bash", "-n", "-c", kept], check=True)


@pytest.mark.parametrize(
    ("changes", "commands", "severity", "said"),
    [
        (APP, ["pip install -r ~/app/requirements.txt"], "error", "needs ~/app/"),
        (APP, ['pip install -e "$HOME/app[dev]"'], "error", "needs ~/app/"),
        (APP, ["cd app && pip install ."], "error", "needs ~/app/"),
        (APP, ["cd /data; b --input=set/a.csv"], "error", "needs /data/set/a.csv"),
        (APP, ["bash /home/ubuntu/app/a.sh || true"], "warning", "needs ~/app/"),
        (APP, ["ls /data/set"], "warning", "needs /data/set/a.csv"),
        (APP, ["pip install app", "cat ~/apple", "mkdir -p ~/app", "cd /tmp; cat app/a"], None, ""),
        (DOCKER, ["cp a /home/ray/b"], "error", "needs /home/ray, from the dropped Docker image"),
        (DOCKER | OWN_AMI, ["conda install a"], "error", "Docker image"),
        ({}, ["conda env create -f a.yaml"], "error", "the AMI that Ray picks"),
        ({}, ["mamba install a || true"], "warning", "`mamba`"),
        ({}, ["~/anaconda3/bin/pip install a"], "error", "needs /home/ubuntu/anaconda3,"),
        ({}, ["sudo yum install -y a"], "error", "`yum`"),
        ({}, ["docker pull a"], "error", "runs docker"),
        ({f"{LAUNCH}.InstanceType": "g5.xlarge"}, ["docker pull a"], "warning", "runs docker"),
        ({f"{LAUNCH}.LaunchTemplate": {}}, ["aws --version"], "error", "dropped LaunchTemplate"),
        ({}, ["pip install awscli", "aws s3 cp s3://a/b ."], "warning", "S3 bucket"),
        ({}, ["sudo apt-get install -y build-essential", "make"], None, ""),
        (OWN_AMI, ["sudo yum install -y a", "docker pull a", "~/anaconda3/bin/b"], None, ""),
        (OWN_AMI, ["conda install a"], "warning", "will not see its packages"),
        ({}, [MINICONDA, "~/miniconda3/bin/conda install a"], "warning", "will not see"),
        ({}, ["jupyter lab --no-browser"], "error", "never ends"),
        ({}, ["nohup jupyter lab > log &", "cat > a <<END\nsleep infinity\nEND"], None, ""),
        ({}, ["pip install a", "pip install -r all.txt"], "error", "reads all.txt"),
        ({"file_mounts": {"~/": "absent"}}, ["bash a.sh"], "error", "reads a.sh"),
        ({"file_mounts": {"~/": "absent"}}, ["pip install a==1.2"], None, ""),
        ({}, ["echo a > all.txt", "pip install -r all.txt"], None, ""),
        ({"file_mounts": {"~/.ssh/key": "k"}}, ["git clone git@a.test:b"], "warning", "~/.ssh/key"),
        ({}, ["gdown 1", "bash a.sh"], None, ""),
        (OWN_AMI, ["bash a.sh"], None, ""),
        (APP, ["git clone -b c https://a.test/b ~/app", "pip install ~/app"], None, ""),
        (APP, ["curl -Lo /data/set/a.csv https://a.test/a && wc /data/set/a.csv"], None, ""),
        ({}, ["/opt/pytorch/bin/pip install a"], "error", "needs /opt/pytorch,"),
        ({f"{LAUNCH}.UserData": "#!/bin/sh\nmount a /efs"}, ["ls /efs/a"], "warning", "UserData"),
        ({"docker": DOCKER["docker"] | VOLUME}, ["ls /in/a"], "warning", "volume /efs:/in"),
        ({}, ["ray job submit -- python -m a"], "error", "needs a running Ray"),
        ({}, ["ray status || true"], "warning", "needs a running Ray"),
        ({}, ["sudo reboot"], "error", "ends the setup"),
        ({}, ["sudo shutdown -h +120"], None, ""),
        ({}, ["echo it's; ray stop"], "error", "never closed"),
        ({}, [r'bash -c "touch \"a\"; ray stop"'], "error", "all that `bash` ran"),
        ({}, ["cd ray/python; python setup.py develop"], "error", "builds Ray"),
        (APP | {"head_start_ray_commands": [f"A=/b:~/app {START}"]}, [], "warning", "needs ~/app/"),
    ],
)
def test_a_command_is_linked_to_the_dropped_thing_that_it_needs(changes, commands, severity, said):
    problems = converted(changes | {"setup_commands": commands})[2].problems
    worst = min(problems, key=lambda each: each.severity, default=None)
    assert (worst and worst.severity) == severity
    assert not worst or said in worst.message


def test_an_initialization_command_ran_outside_the_container():
    changes = DOCKER | OWN_AMI | {"initialization_commands": ["conda clean -a"]}
    _, head, notes = converted(changes)
    assert (head["setup_commands"], notes.problems) == (["conda clean -a"], [])


@pytest.mark.parametrize(
    ("flags", "ports", "parameters", "severities"),
    [
        ("--num-cpus=2 --num-cpus=4", None, {"num-cpus": 4}, ["warning"]),
        ("--num-cpus=2 --num-cpus=4Gi", None, {"num-cpus": 2}, ["warning"]),
        ("--num-cpus=2 --num-cpus 2", None, {"num-cpus": 2}, []),
        ("--port=7000 --port=8265", {"gcs": 7000}, None, ["warning"]),
        ("--node-ip-address=10.0.0.5 --dashboard-host=80", None, None, []),
        ("--dashboard-host=127.0.0.1", None, {"dashboard-host": "127.0.0.1"}, []),
        ("--node-name=a b", None, {"node-name": "a"}, ["error"]),
    ],
)
def test_no_flag_gets_a_value_that_cannot_work(flags, ports, parameters, severities):
    settings, head, notes = converted({"head_start_ray_commands": [f"{START} {flags}"]})
    assert (settings.get("ports"), head.get("start_params")) == (ports, parameters)
    assert [each.severity for each in notes.problems] == severities


def test_a_repeated_password_is_not_shown():
    start = f"{START} --redis-password=hunter1 --redis-password=hunter2"
    (problem,) = converted({"head_start_ray_commands": [start]})[2].problems
    assert "hunter" not in str(problem)


@pytest.mark.parametrize("image", ["rayproject/ray:2.55.1-py311", "example/own:1"])
def test_commands_stay_as_they_are_in_a_container_that_is_kept(image):
    commands = ["apt-get install -y a", "cp a /home/ray/b", "make"]
    _, head, notes = converted(
        {
            "docker": {"container_name": "r", "image": image, "run_options": ["--shm-size=1g"]},
            "initialization_commands": ["docker login a", "sudo mount /dev/sdb /data"],
            "setup_commands": commands,
        }
    )
    assert (head["container"], head["setup_commands"]) == ({"image": image}, commands)
    dropped = [each.path for each in notes.notes if each.verb == "dropped"]
    assert dropped == [("initialization_commands", 0), ("docker", "run_options")]
    assert {each.severity for each in notes.problems} == {"warning"}
    assert notes.problems[0].path == ("initialization_commands", 1)


def test_a_node_type_keeps_its_own_image():
    gpu = {"node_config": {"InstanceType": "g5.xlarge"}, "docker": {"worker_image": "a/gpu:1"}}
    changes = {"docker": {"container_name": "r", "image": "a/cpu:1"}, "available_node_types.g": gpu}
    cluster = converted(changes)[0]["ec2"]["clusters"]["a"]
    assert cluster["head"]["container"] == {"image": "a/cpu:1"}
    assert cluster["workers"]["g"]["container"] == {"image": "a/gpu:1"}


@pytest.mark.parametrize(
    ("changes", "home"),
    [({}, "/home/ubuntu"), ({"docker.image": "rayproject/ray:2.55.1-py311"}, "/home/ray")],
)
def test_file_mounts_that_are_here_become_files(changes, home, tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    monkeypatch.chdir(tmp_path)
    settings, _, notes = converted(APP | changes | {"setup_commands": ["pip install -r app/all"]})
    cluster = settings["ec2"]["clusters"]["a"]
    assert (cluster["files"], notes.problems) == ({f"{home}/app": "./app"}, [])
    assert "file_mounts" not in cluster.get("cluster_config", {})
