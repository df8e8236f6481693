"""tests/e2e/test_first_job.py deploys what `init` writes."""

import json
import subprocess
import zipfile
from importlib import metadata

import jsonschema
import pytest
import yaml

from pulumi_ray import RayEnvironment, project
from pulumi_ray.cli import files, main, stack_file
from pulumi_ray.live.stack import StackOutputs
from tests.core.test_packing import git, tree
from tests.mocks import declare
from tests.rules.command import check

PLATFORMS = [
    ["--region", "eu-west-1"],
    ["--eks", "--region", "eu-west-1", "--api-access", "203.0.113.0/24"],
    ["--context", "arn:aws:eks:eu-west-1:1:cluster/it's #1: é"],
]


@pytest.fixture(autouse=True)
def empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")  # so that nothing is looked up
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", PLATFORMS, ids=["ec2", "eks", "kubernetes"])
def test_the_stacks_have_no_finding_and_fit_the_schema(empty, flags):
    assert main(["init", "my ray: 1", *flags]) == 0
    folder = empty / "my ray: 1"
    assert check(folder) == (0, [])
    schema = json.loads((folder / "stack.schema.json").read_text())
    validator = jsonschema.validators.validator_for(schema)(schema)
    read = {path.name: yaml.safe_load(path.read_bytes()) for path in folder.glob("*.yaml")}
    for document in read.values():
        validator.validate(document)
    assert read["Pulumi.yaml"]["name"] == "my-ray-1"
    assert json.dumps(flags[-1]) in json.dumps(read)
    with pytest.raises(jsonschema.ValidationError):
        validator.validate(read["base.yaml"] | {"prots": {}})


@pytest.mark.parametrize("stack", ["dev", "prod"])
@pytest.mark.parametrize("flags", PLATFORMS, ids=["ec2", "eks", "kubernetes"])
def test_each_stack_declares_its_cluster(empty, flags, stack):
    assert main(["init", ".", *flags]) == 0
    settings = yaml.safe_load((empty / f"Pulumi.{stack}.yaml").read_bytes())["config"]
    declared = declare(lambda: RayEnvironment.from_config().outputs, settings)
    assert StackOutputs(declared.returned).find("train").endswith(".clusters.train")


def test_on_a_shared_cluster_only_the_platform_owns_what_both_stacks_need(empty, capsys):
    assert main(["init", ".", "--context", "shared"]) == 0
    owned, used = {}, {}
    for stack in ("platform", "dev", "prod"):
        file = f"Pulumi.{stack}.yaml"
        spec, _ = stack_file.load_stack(files.environment_of(file, files.read_documents(file)[0]))
        section = spec.kubernetes
        shared = {"operator": section.operator, "volcano": section.volcano, **section.queues}
        owned[stack] = {name for name, part in shared.items() if not part.existing}
        used[stack] = [workload.queue for _, _, workload in section.workloads()]
    everything = {"operator", "volcano", "ray-dev", "ray-prod"}
    assert owned == {"platform": everything, "dev": set(), "prod": set()}
    assert used == {"platform": [], "dev": ["ray-dev"], "prod": ["ray-prod"]}
    steps = capsys.readouterr().out
    assert steps.index("stack init platform") < steps.index("stack init dev")
    assert "[platform, dev, prod]" in (empty / ".github/workflows/preview.yml").read_text()


def test_neither_git_nor_rays_own_upload_takes_a_dot_env(empty):
    from ray._private.runtime_env.packaging import create_package

    assert main(["init", "."]) == 0
    tree(empty, dict.fromkeys([".env", "app/.env", "app/.aws/credentials", "app/a/id_rsa"], "x"))
    create_package(str(empty / "app"), empty / "app.zip", include_gitignore=True)
    with zipfile.ZipFile(empty / "app.zip") as archive:
        uploaded = {name for name in archive.namelist() if not name.endswith("/")}
    assert uploaded == {".rayignore", "train.py"}
    git(empty, "init")
    assert subprocess.check_output(["git", "check-ignore", ".env"], text=True) == ".env\n"


def test_it_overwrites_nothing(empty, capsys):
    (empty / ".gitignore").write_text("mine\n")
    assert main(["init", "."]) == main(["init", "."]) == 0
    assert (empty / ".gitignore").read_text() == "mine\n"
    (empty / "base.yaml").write_text("edited")
    (empty / "app/train.py").unlink()
    before = contents(empty)
    assert main(["init", "."]) == 2
    assert "already has base.yaml, so nothing was written" in capsys.readouterr().err
    assert contents(empty) == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--eks"], "--api-access 203.0.113.0/24"),
        (["--eks", "--api-access", "office"], "--api-access: "),
        (["--api-access", "10.0.0.0/8"], "Add --eks"),
        (["--region", "eu-west-1a"], "eu-west-1a is not a region"),
        (["--context", ""], "not the name of a context"),
        (["--context", "a", "--region", "eu-west-1"], "--region has no effect"),
    ],
)
def test_a_bad_flag_is_one_line_and_writes_nothing(empty, capsys, flags, words):
    assert main(["init", "p", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert (words in line, list(empty.iterdir())) == (True, [])


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        (None, "pulumi-ray==9.9"),
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, "-e file:///a%20b"),
        ({"url": "file:///a.whl", "archive_info": {}}, "pulumi-ray @ file:///a.whl"),
        (
            {"url": "ssh://h/r", "vcs_info": {"vcs": "git", "commit_id": "1"}, "subdirectory": "s"},
            "pulumi-ray @ git+ssh://h/r@1#subdirectory=s",
        ),
    ],
)
def test_it_requires_the_library_from_where_it_came(empty, monkeypatch, origin, requirement):
    (empty / "METADATA").write_text("Name: pulumi-ray\nVersion: 9.9\n")
    if origin:
        (empty / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.Distribution.at(empty))
    assert project.requirement() == requirement
