"""What a launcher needs and the stack file lacks is listed, and blocks it until it is done."""

import pytest

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.importer.test_commands import LAUNCH, OWN_AMI, START, converted
from tests.importer.test_inputs import result_of
from tests.importer.test_manifests import cluster, job
from tests.mocks import declare
from tests.support import imported, piped

WORKER = "available_node_types.w"
IMAGE = "a.test/train:ray2.55.1-py311"
FSX = "sudo mount -t lustre fs-1.fsx.eu-west-1.amazonaws.com@tcp:/a /fsx"
DISK = {"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 500}}
SUBNET = {f"{LAUNCH}.SubnetIds": ["subnet-01"]}


def docker(*options, image=IMAGE):
    return {"docker": {"container_name": "r", "image": image, "run_options": list(options)}}


def starting(*commands):
    return {"head_start_ray_commands": list(commands)}


def setup(*commands):
    return {"setup_commands": list(commands)}


def worker(name=WORKER, **launch):
    return {f"{name}.node_config": {"InstanceType": "c6i.large", **launch}}


def check(settings):
    return piped("check", {"config": {"ray:environment": settings}})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({f"{LAUNCH}.UserData": "#!/bin/bash\nmount hunter2 /data"}, "generates UserData"),
        ({f"{LAUNCH}.LaunchTemplate": {"LaunchTemplateName": "a"}}, "template is not read"),
        ({f"{LAUNCH}.BlockDeviceMappings": [DISK]}, "only a root disk"),
        ({f"{LAUNCH}.SecurityGroups": ["db"]}, "given by name"),
        (worker(NetworkInterfaces=[{"PrivateIpAddress": "10.0.0.4"}]), "fixed address"),
        (worker(NetworkInterfaces=[{"DeviceIndex": 0}, {"DeviceIndex": 1}]), "first interface"),
        (worker(IamInstanceProfile={"Name": "a"}) | worker(f"{WORKER}2"), "get other rights"),
        ({"file_mounts": {"/app": "./absent"}}, "the nodes lack /app"),
        ({"file_mounts": {"/keys": "~/.aws"}}, "looks like a credential"),
        (docker("--mount", "type=bind,src=/a,dst=/b"), "/b would be missing"),
        (docker("--shm-size=1g -e HF_TOKEN=hunter2"), "in their environment"),
        (docker("--privileged"), "no longer runs with --privileged"),
        (docker() | {"initialization_commands": ["docker login -p hunter2"]}, "login is lost"),
        (docker() | {"initialization_commands": ["docker run -d redis"]}, "ran on the host"),
        (docker(image="a.test/train:1.4.0-py311"), "names no version of Ray"),
        (docker(image="a.test/train:ray2.9.0-py311"), "has Ray 2.9.0, but ray_version is 2.51.1"),
        (docker(image="rayproject/ray-ml:latest-gpu"), "lack the other packages"),
        (
            docker(image="rayproject/ray:2.55.1-py312")
            | worker()
            | {f"{WORKER}.docker.worker_image": IMAGE},
            "has Python 3.11, but python_version is 3.12",
        ),
        (setup("pip install https://a.test/a-1-cp310-cp310-linux_x86_64.whl"), "for Python 3.10"),
        (setup("pip install boto3==1.4.8"), "IMDSv2"),
        (OWN_AMI | setup(FSX), "in the old VPC"),
        (SUBNET | setup(FSX), "needs `mount -t lustre`"),
        (starting(f"{START} --temp-dir=/opt/dlami/nvme/ray"), "no longer mounted"),
        (starting(f"{START} --num-cpus=$(nproc)"), "The shell expands its value"),
        (starting(f"{START} $MORE"), "flags that the shell supplies"),
        (starting(f"""{START} --resources='{{"a": 0.5}}'"""), "would wait for ever"),
        (starting(f"PYTHONPATH=$HOME/app {START}"), "expands PYTHONPATH"),
        (starting(f"source ~/secrets.sh; {START}"), "variables of the file"),
        (starting(f"conda activate torch && {START}"), "this Python environment"),
        (starting(f"~/envs/a/bin/{START}"), "this Python environment"),
        (starting(f"{START} && serve deploy a.yaml"), "`serve` ran after"),
        (starting(START, "python app.py hunter2"), "`python` ran after"),
        (starting("/opt/start.sh hunter2"), "may start Ray from a script"),
    ],
)
def test_a_loss_is_an_error(changes, words):
    (error,) = set(converted(changes)[2].errors)
    assert words in error.message
    assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    "changes",
    [
        {f"{LAUNCH}.UserData": "#cloud-config\n"},
        worker(BlockDeviceMappings=[DISK]),
        worker(NetworkInterfaces=[{"InterfaceType": "efa"}, {"InterfaceType": "efa-only"}]),
        docker("--ulimit nofile=65536:65536", "--cap-add", "SYS_PTRACE", "--gpus=all --ipc=host"),
        OWN_AMI | SUBNET | setup(FSX) | starting(f"{START} --temp-dir=/fsx/ray"),
        OWN_AMI | starting(f"{START} --temp-dir=/opt/dlami/nvme/ray"),
        starting(f"source ~/.bashrc; {START} || exit 1", "sleep 5; ray status"),
        setup("pip install https://a.test/a-1-cp38-abi3-linux_x86_64.whl 'boto3>=1.4.8'"),
    ],
)
def test_what_loses_nothing_is_no_error(changes):
    assert converted(changes)[2].errors == []


@pytest.mark.parametrize(
    "pin", ['"ray[default]"==2.55.1', "'ray[default] == 2.55.1'", r"Ray\[default\]=='2.55.1'"]
)
def test_the_version_of_ray_is_read_through_any_quoting(pin):
    settings, head, notes = converted(setup(f"pip install {pin}"))
    assert (settings["ray_version"], "setup_commands" in head, notes.errors) == (
        "2.55.1",
        False,
        [],
    )


def test_the_versions_come_from_the_tag_of_an_image_of_ones_own():
    settings = converted(docker())[0]
    assert (settings["ray_version"], settings["python_version"]) == ("2.55.1", "3.11")


def test_check_fails_until_each_point_is_deleted():
    result = result_of("loses-mounts")
    settings, points = result.settings, result.settings["not_ready"]
    assert result.status == 1
    for words in ("so /scratch would", "so /fsx would", "on the host", "points into /scratch"):
        assert any(words in point for point in points)
    last = check(settings | {"not_ready": points[-1:]})
    assert (last.status, last.out.count("[import-not-ready]")) == (1, 1)
    assert points[-1] in last.out
    assert "delete it from not_ready" in last.out
    assert check(settings | {"not_ready": None}).status == 0


def test_the_preview_refuses_what_is_not_ready():
    settings = imported(cluster(worker={"template": {}}), job()).settings
    with pytest.raises(RefusedError, match=r"not_ready\[0\]: .*RayCluster a is left out"):
        declare(lambda: pulumi_ray.RayEnvironment("ray", **settings))
