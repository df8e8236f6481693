"""A launcher's commands and flags: what is kept can run on our nodes, or is reported."""

import subprocess

import pytest

from pulumi_ray.importer.launcher.environment import convert_launcher
from pulumi_ray.importer.notes import Notes
from tests.support import changed, imported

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
    settings = convert_launcher(notes)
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
        ("pip install numpy<2 boto3==1.34.8", ...),
        ("sudo apt install a > log", ...),
        ('echo é "$(echo "it\'s")"; ray stop; b', 'echo é "$(echo "it\'s")"; true; b'),
        ("systemctl --user start a", ...),
        ('which ray || pip install -U "ray[default] @ https://a.test/ray-3.0.0-any.whl"', None),
        ("pip install a https://a.test/ray-3.0.0-any.whl && b", "pip install a ray==2.55.1 && b"),
        ("python -m venv e && . e/bin/activate && pip install a", ...),
    ],
)
def test_what_is_kept(key, given, kept):
    after = [START] if "start" in key else []
    pin = {"head_setup_commands": ["pip install ray==2.55.1"]}
    _, head, notes = converted(pin | {key: [given, *after]})
    kept = given if kept is ... else kept
    assert head.get("setup_commands") == (kept and [kept])
    assert not notes.errors
    if kept != given and not after:
        assert (key, 0) in [note.path for note in notes.notes]
    if kept not in (given, None):
        subprocess.run(["bash", "-n", "-c", kept], check=True)


@pytest.mark.parametrize(
    ("changes", "commands", "said"),
    [
        (DOCKER, ["cp a /home/ray/b"], "needs /home/ray, which came with the dropped Docker image"),
        (DOCKER, ["apt-get install -y a"], "needs root"),
        (DOCKER | OWN_AMI, ["conda install a"], "Docker image"),
        ({}, ["conda env create -f a.yaml"], "the AMI that Ray launched"),
        ({}, ["source activate tf && pip install a"], "`source activate`"),
        ({}, ["~/anaconda3/bin/pip install a"], "anaconda3"),
        ({}, ["/opt/pytorch/bin/pip install a"], "/opt/pytorch"),
        ({}, ["sudo yum install -y a"], "`yum`"),
        ({}, ["docker pull a"], "`docker`"),
        ({}, ["aws --version"], "`aws`"),
        ({}, ["pip install awscli", "aws s3 cp s3://a/b ."], "S3 bucket"),
        ({}, ["pip install --user a"], "refuses --user"),
        ({}, ["sudo -H python3 -m pip install a"], "outside the virtual environment"),
        ({}, ["python3.8 -m pip install a"], "outside the virtual environment"),
        ({}, [r'bash -c "touch \"a\"; ray stop"'], "that `bash` ran"),
        ({}, [r'bash -c "pip install a \"ray<2\""'], "another version of Ray"),
        ({}, ["cd ray/python; python setup.py develop"], "builds Ray"),
        ({"docker": DOCKER["docker"] | VOLUME}, [], "This mount is lost"),
    ],
)
def test_a_command_that_cannot_work_on_the_new_nodes_is_an_error(changes, commands, said):
    _, head, notes = converted(changes | {"setup_commands": commands})
    (error,) = notes.errors
    assert said in error.message
    assert head.get("setup_commands", []) == commands or "ray stop" in commands[0]


@pytest.mark.parametrize(
    ("changes", "commands"),
    [
        ({}, ["sudo apt-get install -y build-essential", "make"]),
        (OWN_AMI, ["sudo yum install -y a", "docker pull a", "~/anaconda3/bin/b", "bash a.sh"]),
        ({}, [MINICONDA, "~/miniconda3/bin/conda install a"]),
    ],
)
def test_a_command_that_has_what_it_needs_is_copied(changes, commands):
    _, head, notes = converted(changes | {"setup_commands": commands})
    assert (head["setup_commands"], notes.errors) == (commands, [])


@pytest.mark.parametrize(
    ("changes", "command", "said"),
    [
        ({}, "mamba install a || true", "`mamba`"),
        (OWN_AMI, "conda activate a && pip install b", "will not see the packages"),
        (OWN_AMI, "conda install -y b", "will not see the packages"),
        ({}, "~/venv/bin/pip install b", "will not see the packages"),
    ],
)
def test_a_command_that_can_still_succeed_gets_a_note(changes, command, said):
    notes = converted(changes | {"setup_commands": [command]})[2]
    assert not notes.errors
    assert any(said in note.text for note in notes.notes)


@pytest.mark.parametrize(
    "command", ["pip install numpy<2", "sudo apt install a", "jupyter lab", "echo it's"]
)
def test_check_reports_on_the_copied_commands(command):
    findings = imported(LAUNCHER | {"setup_commands": [command]}).err.partition("the stack file: ")
    assert "[setup-command]" in findings[2]


@pytest.mark.parametrize(
    ("before", "said"),
    [
        ("ray stop; sudo mount /dev/sdb /data && ", "`mount` ran before"),
        ("RAY_USE_TLS=1 RAY_TLS_CA_CERT=$HOME/ca.crt ", "expands RAY_TLS_CA_CERT"),
        ("ray stop; ulimit -n 65536; A=/b; export PATH=/a:$PATH; echo a; cd a && uv run ", None),
    ],
)
def test_what_ray_start_needs_from_its_own_command_is_not_lost(before, said):
    errors = converted({"head_start_ray_commands": [before + START]})[2].errors
    assert [said in error.message for error in errors] == ([True] if said else [])


def test_a_shell_around_ray_start_is_no_lost_work():
    start = rf'bash -c "{START} --node-name=\"a\""'
    assert not converted({"head_start_ray_commands": [start]})[2].errors


def test_a_mount_on_the_host_is_an_error_even_beside_docker():
    docker = {"container_name": "r", "image": "a/b:2.55.1-py311"}
    command = "sudo mount /dev/sdb /data && sudo systemctl restart docker"
    (error,) = converted({"docker": docker, "initialization_commands": [command]})[2].errors
    assert "ran on the host" in error.message


@pytest.mark.parametrize(
    "changes",
    [
        {"setup_commands": ["""echo 'export RAY_AUTH_MODE="token"' >> ~/.bashrc"""]},
        {"docker": DOCKER["docker"] | {"run_options": ["-e RAY_AUTH_MODE=token"]}},
    ],
)
def test_a_token_that_is_asked_for_outside_ray_start_stays_on(changes):
    pin = {"head_setup_commands": ["pip install ray==2.55.1"]}
    assert converted(pin)[0]["auth"] == "none"
    assert "auth" not in converted(pin | changes)[0]


def test_an_initialization_command_ran_outside_the_container():
    changes = DOCKER | OWN_AMI | {"initialization_commands": ["conda clean -a"]}
    _, head, notes = converted(changes)
    assert (head["setup_commands"], notes.errors) == (["conda clean -a"], [])


@pytest.mark.parametrize(
    ("flags", "ports", "parameters", "status", "said"),
    [
        ("--num-cpus=2 --num-cpus=4", None, {"num-cpus": 4}, 0, "[start-flag-repeated]"),
        ("--num-cpus=2 --num-cpus=4Gi", None, None, 1, "[start-flag-value]"),
        ("--num-cpus=2 --num-cpus 2", None, {"num-cpus": 2}, 0, ""),
        ("--port=7000 --port=7001", {"gcs": 7001}, None, 0, "[start-flag-repeated]"),
        ("--node-ip-address=10.0.0.5 --dashboard-host=80", None, None, 0, "No new node has"),
        ("--dashboard-host=127.0.0.1", None, {"dashboard-host": "127.0.0.1"}, 0, ""),
        ("--node-name=a b", None, {"node-name": "a"}, 1, "[start-flag-value]"),
    ],
)
def test_flags_are_read_as_ray_reads_them(flags, ports, parameters, status, said):
    result = imported(LAUNCHER | {"head_start_ray_commands": [f"{START} {flags}"]})
    head = result.settings["ec2"]["clusters"]["a"]["head"]
    assert (result.settings.get("ports"), head.get("start_params")) == (ports, parameters)
    assert result.status == status
    assert said in result.err


def test_a_repeated_password_is_not_shown():
    start = f"{START} --redis-password=hunter1 --redis-password=hunter2"
    assert "hunter" not in imported(LAUNCHER | {"head_start_ray_commands": [start]}).err


@pytest.mark.parametrize("image", ["rayproject/ray:2.55.1-py311", "example/own:ray2.55.1-py311"])
def test_commands_stay_as_they_are_in_a_container_that_is_kept(image):
    commands = ["apt-get install -y a", "cp a /home/ray/b", "make"]
    _, head, notes = converted(
        {
            "docker": {"container_name": "r", "image": image, "run_options": ["--shm-size=1g"]},
            "initialization_commands": ["sudo systemctl start docker", "sudo mount /dev/sdb /data"],
            "setup_commands": commands,
        }
    )
    assert (head["container"], head["setup_commands"]) == ({"image": image}, commands)
    dropped = [note.path for note in notes.notes if note.verb == "dropped"]
    assert dropped == [("initialization_commands", 0), ("docker", "run_options")]
    assert [error.path for error in notes.errors] == [("initialization_commands", 1)]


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
    (tmp_path / "a.csv").touch()
    monkeypatch.chdir(tmp_path)
    settings, _, notes = converted(APP | changes | {"setup_commands": ["pip install -r app/all"]})
    cluster = settings["ec2"]["clusters"]["a"]
    assert cluster["files"] == {f"{home}/app": "./app", "/data/set/a.csv": "a.csv"}
    assert not notes.errors
    assert "file_mounts" not in cluster.get("cluster_config", {})
