"""The workflows, and what the one of `init` gives a branch that nobody has reviewed."""

import json
import os
import re
import subprocess

import pytest
import yaml

from sandbox.tools import conda_env
from tests.e2e.conftest import skip_if_unavailable
from tests.support import ROOT

PREVIEW = yaml.safe_load((ROOT / "components/pulumi_ray/project/preview.yml").read_text())
GITHUB = "token.actions.githubusercontent.com"


@pytest.mark.parametrize(
    "workflow", [".github/workflows/ci.yml", "components/pulumi_ray/project/preview.yml"]
)
def test_actionlint_and_shellcheck_accept(workflow):
    with skip_if_unavailable():
        programs = conda_env("actionlint", "actionlint==1.7.12", "shellcheck") / "bin"

    def accepts(text):
        env = os.environ | {"PATH": str(programs)}
        return subprocess.run(["actionlint", "-"], input=text.encode(), env=env).returncode == 0

    text = (ROOT / workflow).read_text()
    assert accepts(text)
    assert not accepts(text.replace("matrix.", "matrx."))


def test_only_a_job_in_the_stacks_environment_asks_for_a_role_or_a_secret():
    def asks(part):
        return re.search(r"id-token|secrets\.|write-all", json.dumps(part))

    assert not asks({key: value for key, value in PREVIEW.items() if key != "jobs"})
    environments = [job.get("environment") for job in PREVIEW["jobs"].values() if asks(job)]
    assert environments == ["preview-${{ matrix.stack }}"]


def test_the_manuals_role_for_prod_trusts_no_subject_that_an_edited_workflow_could_get():
    text = re.search(r"(?s)```json\n(.*?)```", (ROOT / "docs/ci.md").read_text())[1]
    (statement,) = json.loads(text)["Statement"]
    environment = PREVIEW["jobs"]["preview"]["environment"].replace("${{ matrix.stack }}", "prod")
    assert statement["Condition"] == {
        "StringEquals": {
            f"{GITHUB}:aud": "sts.amazonaws.com",
            f"{GITHUB}:sub": f"PREFIX:environment:{environment}",
        }
    }


@pytest.mark.parametrize(
    ("rules", "goes_on"),
    [
        ([{"type": "required_reviewers", "prevent_self_review": True}], True),
        ([{"type": "required_reviewers", "prevent_self_review": False}], False),
        ([{"type": "wait_timer"}], False),
        ([], False),
        (None, False),  # GitHub does not answer
    ],
)
def test_a_preview_stops_before_the_branchs_code_unless_it_needed_a_review(
    rules, goes_on, tmp_path
):
    with skip_if_unavailable():
        programs = conda_env("jq", "jq") / "bin"
    answer = "false" if rules is None else f"echo '{json.dumps({'protection_rules': rules})}'"
    script = f"gh() {{ {answer}; }}\n" + PREVIEW["jobs"]["preview"]["steps"][0]["run"]
    env = {"PATH": f"{programs}:{os.defpath}", "RUNNER_TEMP": str(tmp_path)}
    assert (subprocess.run(["bash", "-ec", script], env=env).returncode == 0) is goes_on
