"""The recipes in docs/contributing.md, followed in a copy of the package."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.support import ROOT, example, render

PAGE = (ROOT / "docs/contributing.md").read_text()
PORT, RULE, _ = re.findall(r"```(?:diff|python)\n(.*?) *```", PAGE.replace("\n+", "\n"), re.DOTALL)
TRIAL = """
import json, pulumi_ray
from pulumi_ray.ec2.network.firewall import ec2_openings
from tests.support import documents, example, imported, problems, render, spec_of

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
    "imported": imported(render(used)["kubernetes/raycluster-shared.yaml"]).status,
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
    (package / "rules/kuberay/images.py").write_text(textwrap.dedent(RULE))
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
    assert trial["imported"] == 0


def test_a_new_rule_judges_settings_too(trial):
    assert "has no fixed image" in trial["rule"]["kubernetes.jobs.nightly.image"]
