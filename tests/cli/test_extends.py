"""A base, as `check`, `render` and a preview each read it."""

import json

import pulumi
import pytest
import yaml

from pulumi_ray import RayEnvironment
from pulumi_ray.cli import main
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import declare
from tests.rules.command import check
from tests.support import config, piped

BASE = """\
ray_version: 2.61.0
tags: {team: ml, tier: shared}
allow: {dashboard: [10.8.0.0/16, 10.9.0.0/16]}
ec2:
  clusters:
    train:
      workers:
        cpu: {instance_type: c6i.large, max: 2, spot: true}
        gpu: {instance_type: g5.xlarge, max: 1}
"""
OVER = {
    "extends": "base.yaml",
    "tags": {"tier": None, "stage": "prod"},
    "allow": {"dashboard": ["10.7.0.0/16"]},
    "ec2": {"clusters": {"train": {"workers": {"cpu": {"max": 9, "spot": None}, "gpu": None}}}},
}
FLAT = {
    "ray_version": "2.61.0",
    "tags": {"stage": "prod", "team": "ml"},
    "allow": {"dashboard": ["10.7.0.0/16"]},
    "ec2": {"clusters": {"train": {"workers": {"cpu": {"instance_type": "c6i.large", "max": 9}}}}},
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Pulumi.yaml").write_text("name: team\nruntime: python\n")
    (tmp_path / "base.yaml").write_text(BASE)
    return tmp_path


def stack(project, settings, name="dev"):
    file = project / f"Pulumi.{name}.yaml"
    file.write_text(yaml.safe_dump({"config": config(settings)}))
    return file.name


def rendered(project, settings):
    assert main(["render", stack(project, settings), "--out", "out"]) == 0
    return {path: path.read_text() for path in (project / "out").rglob("*") if path.is_file()}


def previewed(project, settings):
    def program():
        stack(project, settings, pulumi.get_stack())
        return RayEnvironment.from_config().outputs

    return declare(program, config(settings))


def places(findings):
    return [(finding["file"], finding["line"]) for finding in findings]


def test_it_is_the_same_as_one_file_with_the_result(project):
    assert check(stack(project, OVER)) == (0, [])
    assert rendered(project, OVER) == rendered(project, FLAT)
    flat = previewed(project, FLAT).custom
    assert previewed(project, OVER).custom == flat
    assert declare(lambda: RayEnvironment("ray", **OVER).outputs, config({})).custom == flat


@pytest.mark.parametrize("line", ["env: {DAY: 2024-01-01}", "env: {}\nports: {3.10: 1}"])
def test_an_unquoted_date_or_fractional_key_in_a_base_is_refused(project, line):
    (project / "base.yaml").write_text(f"{BASE}{line}\n")
    status, (finding,) = check(stack(project, OVER))
    assert (status, finding["fix"]) == (1, "Put it in quotes.")
    assert places([finding]) == [("base.yaml", f"{BASE}{line}".count("\n") + 1)]


def test_a_base_may_be_a_stack_file_that_has_a_base(project):
    stack(project, OVER, "prod")
    assert rendered(project, {"extends": "Pulumi.prod.yaml"}) == rendered(project, FLAT)


def test_a_finding_is_at_the_line_that_wrote_the_value(project):
    (project / "base.yaml").write_text(
        BASE.replace("max: 2", "max: -2").replace("max: 1", "max: x")
    )
    settings = {"extends": "base.yaml", "ec2": {"clusters": {"train": {"workers": {}}}}}
    assert places(check(stack(project, settings))[1]) == [("base.yaml", 8), ("base.yaml", 9)]

    settings["ec2"]["clusters"]["train"]["workers"] = {
        "cpu": {"max": "many"},
        "gpu": {"spot": True},
    }
    assert places(check(stack(project, settings))[1]) == [("Pulumi.dev.yaml", 9), ("base.yaml", 9)]
    with pytest.raises(
        RefusedError, match=r"(?s)cpu.max.*\(Pulumi.\w+.yaml:9\).*gpu.max.*\(base.yaml:9\)"
    ):
        previewed(project, settings)


def test_a_base_is_spelt_as_a_stack_file_is(project):
    (project / "base.yaml").write_text(f"{BASE}env: {{UMASK: 022}}\n")
    status, (finding,) = check(stack(project, {"extends": "base.yaml"}))
    assert (status, finding["rule"], *places([finding])) == (0, "value-unquoted", ("base.yaml", 10))
    assert check(stack(project, {"extends": "base.yaml", "env": {"UMASK": "x"}})) == (0, [])


def test_paths_are_from_the_file_that_has_them(project):
    for folder in ("shared/app", "own"):
        (project / folder).mkdir(parents=True)
        (project / folder / "train.py").write_text(f"print({folder!r})")
    job = {"entrypoint": "python train.py", "working_dir": "./app", "files": {"/opt/a": "app"}}
    (project / "shared/jobs.yaml").write_text(json.dumps({"kubernetes": {"jobs": {"fit": job}}}))
    (project / "shared/base.yaml").write_text("{extends: jobs.yaml, ray_version: 2.61.0}")
    own = {"kubernetes": {"jobs": {"fit": {"files": {"/opt/b": "own"}}}}}
    job = job | {"working_dir": "shared/app", "files": {"/opt/a": "shared/app", "/opt/b": "own"}}
    flat = {"ray_version": "2.61.0", "kubernetes": {"jobs": {"fit": job}}}
    assert rendered(project, {"extends": "shared/base.yaml", **own}) == rendered(project, flat)


def test_a_null_never_makes_a_cluster_but_still_reaches_an_override(project):
    (project / "base.yaml").write_text("{ray_version: 2.61.0, kubernetes: {clusters: {a: , b: }}}")
    own = {"manifest": {"spec": {"enableInTreeAutoscaling": None}}}
    clusters = {"a": own, "b": None, "other": None}
    flat = {"ray_version": "2.61.0", "kubernetes": {"clusters": {"a": own}}}
    over = {"extends": "base.yaml", "kubernetes": {"clusters": clusters}}
    assert rendered(project, over) == rendered(project, flat)
    said = "kubernetes.clusters.other: other is null, but the base has none to remove."
    assert said in [finding["message"] for finding in check(stack(project, over))[1]]


def test_a_misspelt_removal_draws_a_warning(project):
    _, findings = check(
        stack(project, {"extends": "base.yaml", "ec2": {"clusters": {"trian": None}}})
    )
    assert "Did you mean train?" in [finding["fix"] for finding in findings]


@pytest.mark.parametrize(
    ("base", "named", "place", "words"),
    [
        (BASE, "bass.yaml", ("Pulumi.dev.yaml", 4), "bass.yaml cannot be read: No such file"),
        (BASE, ".", ("Pulumi.dev.yaml", 4), "cannot be read: Is a directory"),
        (BASE, ["base.yaml"], ("Pulumi.dev.yaml", 4), "is not the path of a file"),
        ("", "base.yaml", ("Pulumi.dev.yaml", 4), "does not hold one mapping of settings"),
        ("a: 1\n---\nb: 2", "base.yaml", ("Pulumi.dev.yaml", 4), "does not hold one mapping"),
        ("tags:\n\ta: b", "base.yaml", ("base.yaml", 2), "This line is indented with a tab"),
        ("\nextends: base.yaml", "base.yaml", ("base.yaml", 2), "leads back to base.yaml"),
        ("env: {A: {secure: x}}", "base.yaml", ("base.yaml", 1), "holds a `secure:` value"),
    ],
)
def test_an_unusable_base_is_one_error(project, base, named, place, words):
    (project / "base.yaml").write_text(base)
    status, (finding,) = check(stack(project, {"extends": named}))
    assert (status, *places([finding])) == (1, place)
    assert words in finding["message"]
    with pytest.raises(RefusedError, match=words):
        previewed(project, {"extends": named})


def test_a_base_is_checked_through_its_stacks(project):
    assert check("base.yaml", stack(project, OVER)) == check(".") == (0, [])
    status, (finding,) = check("base.yaml")
    assert (status, finding["fix"][:37]) == (2, "Check the stack files that extend it,")


def test_an_unknown_key_that_is_like_no_other_gets_no_suggestion():
    settings = {"ray_version": "2.61.0", "ec2": {"clusters": {"a": {"banana": 1}}}}
    fix = piped("check", {"config": config(settings)}).out.splitlines()[1]
    assert fix.startswith("  Remove it, or look up")
    assert len(fix) < 100
