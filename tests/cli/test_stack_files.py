"""Where a stack's environment is written. tests/e2e/test_dialects.py asks Pulumi the same."""

import json
import re

import pytest
import yaml

from pulumi_ray import RayEnvironment
from pulumi_ray.cli import main
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import declare
from tests.rules.command import check, rules
from tests.support import DATA, config, container, piped

INPUTS = DATA / "inputs"
PROJECT = "name: ray\nruntime: python\n"
FAULTY = "{ray_version: 2.61.0, ports: {gcs: 16400}}"


def rendered(stack, name, out):
    assert main(["render", str(stack), "--out", str(out)]) == 0
    return yaml.safe_load((out / "kubernetes" / name).read_text())["spec"]


def test_what_pulumi_changes_is_named_and_rendered_as_changed(tmp_path):
    stack = INPUTS / "stack-scalars.yaml"
    status, findings = check(stack)
    assert (status, set(rules(findings))) == (0, {"value-unquoted"})
    assert [finding["line"] for finding in findings] == [7, 8, 9, 10, 11, 12, 17]
    head = rendered(stack, "rayjob-etl.yaml", tmp_path)["rayClusterSpec"]["headGroupSpec"]
    assert {
        variable["name"]: variable.get("value") for variable in container(head)["env"]
    }.items() >= {
        ("START_DATE", "2024-01-01"),
        *{"ACCOUNT": "12345678901", "MONTH": "8", "UMASK": "18", "STEPS": "1000"}.items(),
    }


def test_groups_are_sorted(tmp_path):
    spec = rendered(INPUTS / "stack-group-order.yaml", "raycluster-c.yaml", tmp_path)
    assert [group["groupName"] for group in spec["workerGroupSpecs"]] == ["gpu", "small"]


def test_yaml_inside_a_string_is_under_the_limits():
    status, (finding,) = check(INPUTS / "stack-embedded-aliases.yaml")
    assert status == 1
    assert re.search("runtimeEnvYAML: .*line 6 of this text.* aliases expand", finding["message"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("{ray_version: 2.61.0, ports: {gcs: $PORT}}", "$PORT is not filled in"),
        ("{ray_version: 2.61.0, ports: {gcs: 2024-01-01}}", "Pulumi reads 2024-01-01 as"),
        ("{ray_version: 2.60}", "Write it in full and in quotes"),
        ("{value: {ray_version: 2.61.0}}", "Move the settings up"),
        ("'{\"ray_version\": 2}'", "not a full Ray version"),
        ("'{ray_version: 2.61.0}'", "has no mapping under ray:environment"),
        ("", "has no mapping under ray:environment"),
    ],
)
def test_one_fault_is_one_finding(settings, words):
    status, out, _ = piped("check", f"config:\n  ray:environment: {settings}")
    assert (status, len(out.splitlines())) == (1, 2)
    assert words in out


def test_a_preview_refuses_the_form_of_a_project_file_too():
    with pytest.raises(RefusedError, match="Move the settings up"):
        declare(RayEnvironment.from_config, config({"value": {"ray_version": "2.61.0"}}))


def test_stacks_share_their_projects_environment(tmp_path):
    project = tmp_path / "Pulumi.yaml"
    project.write_text(f"{PROJECT}config:\n  ray:environment:\n    value: {FAULTY}")
    (tmp_path / "Pulumi.empty.yaml").touch()
    (tmp_path / "Pulumi.region.yaml").write_text("config: {aws:region: eu-west-1}")
    (tmp_path / "Pulumi.own.yaml").write_text("config: {environment: {ray_version: 2.61.0}}")
    for given in ("", "Pulumi.yaml", "Pulumi.empty.yaml", "Pulumi.region.yaml"):
        status, (finding,) = check(tmp_path / given)
        assert (status, finding["file"], finding["line"]) == (1, str(project), 5)
    assert check(tmp_path / "Pulumi.own.yaml") == (0, [])


def test_another_projects_key_of_the_same_name_is_not_ours(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text(PROJECT.replace("ray", "shop"))
    (tmp_path / "Pulumi.dev.yaml").write_text(f"config: {{environment: {FAULTY}}}")
    assert check(tmp_path) == (0, [])


def test_a_project_that_cannot_be_read_is_named_once(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: [")
    (tmp_path / "Pulumi.dev.yaml").write_text("config: {}")
    status, findings = check(tmp_path)
    assert (status, [finding["file"] for finding in findings]) == (
        2,
        [str(tmp_path / "Pulumi.yaml")],
    )


def test_a_stack_file_in_json(tmp_path):
    settings = {"ray_version": "2.61.0", "env": {"A": "🙂"}, "kubernetes": {"clusters": {"c": {}}}}
    stack = tmp_path / "Pulumi.dev.json"
    stack.write_text(json.dumps({"config": config(settings)}, indent="\t"))
    assert "an escape that is no whole character" in check(tmp_path)[1][0]["message"]
    stack.write_text(json.dumps({"config": config(settings)}, indent="\t", ensure_ascii=False))
    assert check(tmp_path) == (0, [])
    head = rendered(stack, "raycluster-c.yaml", tmp_path)["headGroupSpec"]
    assert {"name": "A", "value": "🙂"} in container(head)["env"]


def test_two_spellings_of_the_key_draw_a_warning():
    value = "{ray_version: 2.61.0}"
    text = f"config:\n  ray:config:environment: {value}\n  ray:environment: {value}"
    result = piped("check", text)
    assert result.status == 0
    assert "is set as ray:config:environment too" in result.out


def test_a_preview_finds_its_stack_file_though_pulumi_has_changed_dates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Pulumi.yaml").write_text(PROJECT)
    typed = "{ray_version: 2.61.0, env: {DAY: 2024-01-01}, tags: {3.10: a}}"
    (tmp_path / "Pulumi.stack.yaml").write_text(f"config:\n  ray:environment: {typed}")
    changed = {"env": {"DAY": "2024-01-01 00:00:00 +0000 UTC"}, "tags": {"3.1": "a"}}
    settings = config({"ray_version": "2.61.0", **changed})
    warnings = declare(lambda: RayEnvironment.from_config().outputs, settings).warnings
    assert ["[value-unquoted]" in text for text in warnings] == [True, True]
