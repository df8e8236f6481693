"""`files` and `working_dir` on Kubernetes."""

import base64
import hashlib
import io
import json
import os
import subprocess
import sys
import zipfile

import pytest
import yaml

import pulumi_ray
from pulumi_ray import remote
from pulumi_ray.cli import main
from pulumi_ray.kubernetes.workloads import updates
from tests.core.test_packing import tree
from tests.mocks import declare
from tests.support import changed, config, container, documents, problems

SERVE = {"applications": [{"import_path": "a:app"}]}
OWN = {"jobs": {"entrypoint": "python a.py"}, "services": {"serve_config": SERVE}, "clusters": {}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path, {"app/a.py": "1", "app/bin/run": "2", "one.conf": "3"}))
    (tmp_path / "app/bin/run").chmod(0o755)
    return tmp_path


def stack(section, **settings):
    workload = OWN[section] | {"workers": {"cpu": {"max": 2}}} | settings
    return {"ray_version": "2.61.0", "kubernetes": {section: {"a": workload}}}


def rendered(settings):
    """The workload and its ConfigMap."""
    found = documents(settings).values()
    return [next(e for e in found if e["kind"].startswith(start)) for start in ("Ray", "ConfigMap")]


def test_every_pod_of_a_job_unpacks_its_files(folder):
    image = {"spec": {"containers": [{"name": "ray", "image": "own/ray:1"}]}}
    files = {"/opt/app": "app", "/etc/b.conf": "one.conf"}
    job, code = rendered(stack("jobs", files=files, pod_template=image))
    (folder / "files.zip").write_bytes(base64.b64decode(code["binaryData"]["files.zip"]))
    cluster = job["spec"]["rayClusterSpec"]
    pods = [each["template"] for each in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    for pod in (each["spec"] for each in (*pods, job["spec"]["submitterPodTemplate"])):
        (unpacker,), (own,) = pod["initContainers"], pod["containers"]
        assert unpacker["image"] == "own/ray:1"
        assert unpacker["securityContext"] == own["securityContext"]
        assert pod["volumes"][0]["configMap"]["name"] == code["metadata"]["name"]
        places = {
            each["mountPath"]: folder / "out" / each["subPath"] for each in own["volumeMounts"]
        }
        assert places.keys() == files.keys()
    subprocess.run([sys.executable, *unpacker["command"][1:3], "files.zip", "out"], check=True)
    assert places["/etc/b.conf"].read_text() == "3"
    assert os.access(places["/opt/app"] / "bin/run", os.X_OK)


def test_the_unpackers_text_is_pinned():
    # It is in users' pods, so an edit would replace their clusters.
    assert (
        hashlib.sha256(remote.read_source("unpacker.py").encode()).hexdigest()[:16]
        == "3a87226c46fe30d4"
    )


def test_ray_opens_a_jobs_working_dir_where_each_node_mounts_it():
    settings = stack("jobs", working_dir="app", runtime_env={"pip": ["six"]})
    job, code = rendered(settings)
    submitter = job["spec"]["submitterPodTemplate"]["spec"]["containers"][0]
    (arguments,) = (json.loads(e["value"]) for e in submitter["env"] if e["name"] == "JOB")
    assert arguments["runtime_env"]["pip"] == ["six"]
    place, _, key = arguments["runtime_env"]["working_dir"].removeprefix("file://").rpartition("/")
    cluster = job["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert [each["mountPath"] for each in container(group)["volumeMounts"]] == [place]
    archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(code["binaryData"][key])))
    assert archive.namelist() == ["working_dir/a.py", "working_dir/bin/run"]
    assert problems(settings, "warning") == {}


def test_an_application_keeps_a_working_dir_of_its_own():
    own = {"name": "b", "route_prefix": "/b", "import_path": "b:app"}
    own["runtime_env"] = {"working_dir": "s3://code/b.zip"}
    both = {"applications": [*SERVE["applications"], own]}
    service, _ = rendered(stack("services", working_dir="app", serve_config=both))
    first, second = yaml.safe_load(service["spec"]["serveConfigV2"])["applications"]
    assert first["runtime_env"]["working_dir"].startswith("file:///")
    assert second == own


@pytest.mark.parametrize(
    ("section", "settings", "replaces", "upgrades"),
    [
        ("clusters", {"files": {"/opt/app": "app"}}, True, False),
        ("jobs", {"working_dir": "app"}, True, False),
        ("jobs", {"working_dir": "app", "schedule": "@daily"}, False, False),
        ("services", {"working_dir": "app"}, False, True),
    ],
)
def test_what_an_edit_to_a_file_does(folder, section, settings, replaces, upgrades):
    before, old_code = rendered(stack(section, **settings))
    tree(folder, {"app/a.py": "edited"})
    after, new_code = rendered(stack(section, **settings))
    assert before != after
    assert (updates.replaces_workload(before, after), updates.upgrades_service(before, after)) == (
        replaces,
        upgrades,
    )
    assert old_code["metadata"]["name"] != new_code["metadata"]["name"]


BORROWS = {"spec": {"rayClusterSpec": None, "clusterSelector": {"ray.io/cluster": "b"}}}
VOLUME = {"data": {"mount_path": "/opt/app", "source": {"emptyDir": {}}}}


@pytest.mark.parametrize(
    ("settings", "place", "words"),
    [
        ({"working_dir": "gone"}, "working_dir", "does not exist"),
        ({"files": {"/opt/app": "gone"}}, "files./opt/app", "does not exist"),
        ({"working_dir": "one.conf"}, "working_dir", "is a file"),
        ({"working_dir": "s3://a/b.zip"}, "working_dir", "runtime_env.working_dir"),
        ({"working_dir": "app", "runtime_env": {"working_dir": "."}}, "working_dir", "only one"),
        (
            {"working_dir": "app", "manifest": BORROWS},
            "working_dir",
            "needs pods to copy the files into",
        ),
        (
            {"working_dir": "app", "runtime_env": {"excludes": ["a"]}},
            "runtime_env.excludes",
            ".rayignore",
        ),
        (
            {"working_dir": "app", "manifest": {"spec": {"runtimeEnvYAML": "pip: [a]"}}},
            "manifest.spec.runtimeEnvYAML",
            "code would be missing",
        ),
        ({"files": {"/dev/shm": "app"}}, "files./dev/shm", "kernel"),
        ({"files": {"~/app": "app"}}, "files.~/app", "absolute"),
        ({"files": {"/a": "app", "/a/b": "app"}}, "files./a/b", "inside /a"),
        ({"files": {"/pulumi-ray": "app"}}, "files./pulumi-ray", "archives"),
        ({"files": {"/opt/app": "app"}, "volumes": VOLUME}, "files./opt/app", "volume data"),
    ],
)
def test_refusals(settings, place, words):
    assert words in problems(stack("jobs", **settings))[f"kubernetes.jobs.a.{place}"]


def test_a_stack_file_among_the_code_draws_a_warning(folder):
    tree(folder, {"Pulumi.dev.yaml": ""})
    found = problems(stack("services", working_dir="."), "warning")
    assert "edit" in found["kubernetes.services.a.working_dir"]


def test_the_limit_is_on_all_of_a_workloads_code(folder):
    tree(folder, {"app/weights": "x" * 600_000})
    assert problems(stack("jobs", working_dir="app")) == {}
    (found,) = problems(stack("jobs", working_dir="app", files={"/opt/app": "app"})).values()
    assert "largest file is weights" in found
    assert "in the image" in found


def test_a_path_is_relative_to_the_stack_file_for_the_command_and_for_pulumi(folder, monkeypatch):
    settings = changed(stack("jobs", working_dir="./near"), {"kubernetes.operator.existing": True})
    project = {"name": "ray", "runtime": "python", "stackConfigDir": "stacks"}
    files = {"Pulumi.yaml": project, "stacks/Pulumi.stack.yaml": {"config": config(settings)}}
    tree(folder, {name: yaml.safe_dump(each) for name, each in files.items()})
    tree(folder, {"stacks/near/b.py": ""})
    assert main(["check", "stacks/Pulumi.stack.yaml"]) == 0
    declared = declare(lambda: pulumi_ray.RayEnvironment.from_config().outputs, config(settings))
    (code,) = (each for each in declared.all("ConfigMap") if "binaryData" in each.inputs)
    job = declared.one("RayJob")
    assert code.urn.endswith(f"::ray-{code.inputs['metadata']['name']}")  # a revert finds it
    assert code.urn in job.options["dependencies"]
    assert "value" in code.inputs["binaryData"]  # a secret, so that no preview prints it


def test_a_path_from_python_is_shown_the_same_on_every_machine(folder):
    settings = {"ray_version": "2.61.0", "entrypoint": "true", "working_dir": folder / "app"}
    declared = declare(lambda: pulumi_ray.RayJob("a", **settings).namespace)
    assert declared.resources[0].inputs["settings"]["working_dir"] == "app"
