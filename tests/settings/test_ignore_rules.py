"""Any warning can be switched off, wherever it comes from, and no mandatory rule can."""

import pulumi
import pytest

from pulumi_ray import RayCluster, RayEnvironment
from pulumi_ray.core.rules import error, warning
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.environment.validate import environment_problems
from pulumi_ray.runtime.reporting import IGNORED_RULES, RefusedError, report
from pulumi_ray.settings.load import load
from tests.mocks import declare
from tests.support import changed, piped, problems
from tools.rules import all_rules

VERSION = {"ray_version": "2.61.0"}
OLD_IMAGE = "rayproject/ray:2.60.0"
SCOPES = pytest.mark.parametrize(
    ("off_at", "on_at", "warned"),
    [
        (None, None, ["one", "two"]),
        ("environment", None, []),
        ("one", None, ["two"]),
        ("environment", "two", ["two"]),
    ],
)


def two_clusters(section, cluster, rule, off_at, on_at):
    clusters = {"one": dict(cluster), "two": dict(cluster)}
    settings = {**VERSION, section: {"clusters": clusters}}
    levels = {"environment": settings, **clusters, None: {}}
    levels[off_at]["ignore_rules"], levels[on_at]["ignore_rules"] = [rule], []
    return settings


@SCOPES
@pytest.mark.parametrize(
    ("section", "cluster", "rule"),
    [
        ("ec2", {"iam": {"s3_write": ["s3://a-b/c"]}}, "s3-bucket-unlisted"),
        ("kubernetes", {"image": OLD_IMAGE}, "version-mismatch"),
    ],
    ids=["from Spec.problems", "from a validator"],
)
def test_the_nearest_ignore_rules_decides(section, cluster, rule, off_at, on_at, warned):
    settings = two_clusters(section, cluster, rule, off_at, on_at)
    _, findings = load(EnvironmentSpec, settings, environment_problems)
    assert [finding.path[2] for finding in findings if finding.rule == rule] == warned


@SCOPES
def test_it_also_decides_for_a_warning_about_an_output(off_at, on_at, warned):
    def program():
        cluster = {"image": pulumi.Output.from_input(OLD_IMAGE)}
        settings = two_clusters("kubernetes", cluster, "version-mismatch", off_at, on_at)
        return RayEnvironment("ray", **settings).outputs

    warnings = [text for text in declare(program).warnings if "[version-mismatch]" in text]
    assert sorted(text.partition(":")[0] for text in warnings) == [f"ray-{n}" for n in warned]


def test_a_components_ignore_rules_end_with_its_declaration():
    def program():
        RayCluster("one", **VERSION, ignore_rules=["version-mismatch"])
        return list(IGNORED_RULES.get())

    assert declare(program).returned == []


def test_a_constructor_that_raises_leaves_no_rule_switched_off():
    def program():
        settings = {"ec2": {"clusters": {"c": {"head": {"instance_type": "x9.large"}}}}}
        with pytest.raises(RefusedError, match="instance-type"):
            RayEnvironment("ray", **VERSION, **settings, ignore_rules=["version-mismatch"])
        RayCluster("one", **VERSION, image=OLD_IMAGE)

    assert any("[version-mismatch]" in text for text in declare(program).warnings)


def test_a_users_subclass_may_register_outputs_of_its_own():
    class Named(RayCluster):
        def __init__(self):
            super().__init__("one", **VERSION)
            self.register_outputs({"team": "search"})

    assert declare(lambda: Named().object_name).returned == "one"


@SCOPES
def test_it_also_decides_for_a_warning_about_an_instance_type(off_at, on_at, warned):
    cluster = {"head": {"instance_type": "g6f.large"}}
    settings = two_clusters("ec2", cluster, "gpu-slice", off_at, on_at)
    declared = declare(lambda: RayEnvironment("ray", **settings).outputs)
    warnings = [text for text in declared.warnings if "[gpu-slice]" in text]
    assert [text.split(".")[2] for text in warnings] == warned


def test_report_logs_warnings_and_raises_all_errors_together():
    def program():
        report(
            "a", [error(("x",), "One.", "Fix."), warning((), "Two.", "Fix."), error((), "3.", "")]
        )

    with pytest.raises(RefusedError, match="a is refused, with 2 errors"):
        declare(program)


@pytest.mark.parametrize(
    ("rule", "config"),
    [
        ("nat-missing", "ray:environment: {@, network: {nat: none}, ec2: {clusters: {c: {}}}}"),
        ("value-unquoted", "ray:environment: {@, env: {UMASK: 022}}"),
        ("config-key-repeated", "ray:config:environment: {}\n ray:environment: {@}"),
        ("null-removes-nothing", "ray:environment: {@, extends: b.yaml, ec2: {clusters: {c: ~}}}"),
    ],
)
def test_a_warning_about_a_stack_file_can_be_switched_off(rule, config, tmp_path, monkeypatch):
    def check(ignored):
        shared = f"ray_version: 2.61.0, ignore_rules: [{ignored}]"
        return piped("check", f"config:\n {config.replace('@', shared)}")

    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.yaml").write_text("tags: {}")
    assert f"[{rule}]" in check("").out
    assert check(rule)[:2] == (0, "")


def test_every_mandatory_rules_name_is_refused():
    names = ["setting", *sorted({rule.name for rule in all_rules() if rule.mandatory})]
    errors = problems({**VERSION, "ignore_rules": names})
    assert list(errors) == [f"ignore_rules[{index}]" for index in range(len(names))]
    assert all("is not a rule that can be switched off" in text for text in errors.values())


@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ("port-public", {"allow.client": ["0.0.0.0/0"]}),
        ("credential-in-setting", {"env.DB": "redis://:123456@redis:6379"}),
        ("token-bypassed", {"ec2.clusters.c.setup_commands": ["export RAY_AUTH_MODE=disabled"]}),
        ("token-unsupported", {"ec2.clusters.c.ray_version": "2.51.1"}),
        ("secure-value", {"env.KEY": {"secure": "v1:abc"}}),
        ("credential-in-folder", {"ec2.clusters.c.files": {"/opt/app": "."}}),
    ],
)
def test_a_mandatory_rule_holds_even_if_it_is_named(rule, changes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("A=1")
    settings = changed({**VERSION, "ignore_rules": [rule]}, changes)
    status, out, _ = piped("check", {"config": {"ray:environment": settings}})
    assert status == 1
    assert f"[{rule}]" in out
