"""The recipes in docs/contributing.md, followed in a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest
import yaml

from tests.support import ROOT, example, render

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/contributing.md").read_text()


def code_blocks(heading):
    """The code of one recipe, without the list's indentation and a diff's plus signs."""
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    blocks = re.findall(r"```(?:diff|python)\n(.*?) *```", section, re.DOTALL)
    return [re.sub(r"(?m)^\+", "", textwrap.dedent(block)) for block in blocks]


(PORT,) = code_blocks("Adding a port")
RULE, _ = code_blocks("Adding a rule")
FEATURE, FEATURE_IMPORT, FEATURE_FIELD = code_blocks("Adding an EC2 feature")
TRIAL = """
import json, pulumi_ray
from pulumi_ray.ec2.network.firewall import ec2_openings
from tests.support import documents, example, problems, render, spec_of

def rules(settings):
    spec = spec_of(settings).ec2.clusters["train"]
    found = ec2_openings(spec.ports, spec.head.ports, {}, spec.allow)
    return [[one.target, one.span[0], one.source] for one in found if one.port == "tensorboard"]

allowed = {"allow.tensorboard": ["10.8.0.0/16"]}
used = example({"ports.tensorboard": 6006, **allowed})
print(json.dumps({
    "package": pulumi_ray.__file__,
    "unset": [render(example(allowed)), rules(example(allowed))],
    "set": [documents(used)["kubernetes/raycluster-shared.yaml"], rules(used)],
    "collision": problems(example({"ports.tensorboard": 61379})),
    "rule": problems(example({"kubernetes.jobs.nightly.image": "ray:nightly"}), "warning"),
}))
"""


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    package = shutil.copytree(ROOT / "components/pulumi_ray", folder / "pulumi_ray")
    table = package / "upstream/listeners.py"
    table.write_text(table.read_text().replace("LISTENERS = {\n", "LISTENERS = {\n" + PORT))
    (package / "rules/manifests/images.py").write_text(RULE)
    env = os.environ | {"PYTHONPATH": str(folder)}
    found = json.loads(subprocess.check_output([sys.executable, "-c", TRIAL], cwd=ROOT, env=env))
    assert found["package"].startswith(str(folder))
    return found


def test_an_optional_port_changes_nothing_and_opens_nothing_until_it_is_set(trial):
    assert trial["unset"] == [render(example()), []]


def test_once_it_is_set_it_is_wired_and_checked(trial):
    manifest, rules = trial["set"]
    (container,) = manifest["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert {"name": "tensorboard", "containerPort": 6006} in container["ports"]
    assert rules == [["head", 6006, "workers"], ["head", 6006, "10.8.0.0/16"]]
    assert "the tensorboard port 61379" in "".join(trial["collision"].values())


def test_a_new_rule_validates_settings_too(trial):
    assert "has no fixed image" in trial["rule"]["kubernetes.jobs.nightly.image"]


FEATURE_TRIAL = """
import json, pulumi, pulumi_ray
from tests.diff.previews import comment
from tests.mocks import declare
from tests.support import example, render

def cluster(topic=None, **settings):
    def program():
        alerts = {"topic_arn": topic and pulumi.Output.from_input(topic)}
        return pulumi_ray.Ec2RayCluster("c", ray_version="2.61.0", alerts=alerts, **settings).urn
    return declare(program)

TOPIC = "arn:aws:sns:eu-west-1:123456789012:ops"
before, after = cluster(), cluster(TOPIC)
new_urns = after.custom.keys() - before.custom.keys()
print(json.dumps({
    "package": pulumi_ray.__file__,
    "unset": render(example()),
    "added": {urn.rpartition("::")[2]: after.custom[urn] for urn in new_urns},
    "cluster_yaml": after.one("BucketObjectv2", "c-cluster-yaml").inputs["content"],
    "head_tags": [declared.one("Instance").inputs["tags"] for declared in (before, after)],
    "warnings": cluster(TOPIC + ".fifo").warnings,
    "ignored": cluster(TOPIC + ".fifo", ignore_rules=["alerts-fifo"]).warnings,
    "diff": comment(before.resources, after.resources, "update").out,
    "diff_of_removal": comment(after.resources, before.resources, "update").out,
}))
"""
TOPIC = "arn:aws:sns:eu-west-1:123456789012:ops"


@pytest.fixture(scope="module")
def with_feature(tmp_path_factory):
    """Follows the recipe in a copy of the repository's sources, with `make generate`."""
    folder = tmp_path_factory.mktemp("feature")
    for name in ("components", "tools", "docs"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "pyproject.toml", folder)
    package = folder / "components/pulumi_ray"
    (package / "ec2/features/alerts.py").write_text(FEATURE)
    settings = package / "ec2/cluster/settings.py"
    text = settings.read_text().replace("from pulumi_ray", FEATURE_IMPORT + "from pulumi_ray", 1)
    settings.write_text(text.replace("\n    def nodes(", FEATURE_FIELD + "\n    def nodes("))

    env = os.environ | {"PYTHONPATH": str(folder / "components")}
    subprocess.run([sys.executable, "-m", "tools.generate"], cwd=folder, env=env, check=True)
    output = subprocess.check_output([sys.executable, "-c", FEATURE_TRIAL], cwd=ROOT, env=env)
    results = json.loads(output)
    assert results["package"].startswith(str(folder))
    return results | {"folder": folder}


def test_a_new_feature_changes_nothing_until_it_is_set(with_feature):
    assert with_feature["unset"] == render(example())


def test_its_setting_reaches_the_agent_and_its_grant_the_head_which_stays(with_feature):
    metadata = yaml.safe_load(with_feature["cluster_yaml"])["metadata"]
    assert metadata["alerts"] == {"topic": TOPIC}
    assert list(with_feature["added"]) == ["c-head-alerts"]
    (statement,) = json.loads(with_feature["added"]["c-head-alerts"]["policy"])["Statement"]
    assert (statement["Action"], statement["Resource"]) == (["sns:Publish"], [TOPIC])
    before, after = with_feature["head_tags"]
    assert before == after


def test_its_rule_warns_has_a_row_in_the_manual_and_can_be_switched_off(with_feature):
    (warning,) = with_feature["warnings"]
    assert "[alerts-fifo]" in warning
    assert with_feature["ignored"] == []
    assert "| `alerts-fifo` | EC2 |" in (with_feature["folder"] / "docs/rules.md").read_text()


def test_diff_has_a_line_for_it(with_feature):
    line = f"- EC2 cluster `c`: the topic, unset → `{TOPIC}`."
    assert f"#### Alerts\n\n{line}" in with_feature["diff"]
    assert "**Gains:** EC2 cluster `c`, the right to publish to" in with_feature["diff"]


def test_diff_has_a_line_for_its_removal(with_feature):
    assert f"the topic, `{TOPIC}` → unset." in with_feature["diff_of_removal"]
    assert "**Loses:** EC2 cluster `c`, the right to publish to" in with_feature["diff_of_removal"]
