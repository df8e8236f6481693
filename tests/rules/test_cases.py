import json

import pytest

from tests.rules.command import check
from tests.support import DATA, ROOT

CASES = sorted(path.parent for path in DATA.glob("cases/*/case.json"))
WITH_STACK = [folder for folder in CASES if (folder / "stack.yaml").exists()]


def test_all_cases_are_there():
    assert len(CASES) == 48


def checked(folder, name):
    case = json.loads((folder / "case.json").read_text())
    options = ["--kuberay", case["kuberay"]] if "kuberay" in case else []
    return case, *check(folder / name, *options)


def rules_that_find_the_mistake(folder):
    case, status, findings = checked(folder, "bad.yaml")
    severe = [finding for finding in findings if finding["severity"] in ("error", case["at_least"])]
    rules = set()
    for word in case["must_mention"]:
        saying = {
            finding["rule"]
            for finding in severe
            if word in f"{finding['message']} {finding['fix']}"
        }
        assert saying, (word, findings)
        rules |= saying
    assert status == 1 or case["at_least"] == "warning"
    return rules


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_the_bad_file_gets_its_finding_and_the_good_one_does_not(folder):
    rules = rules_that_find_the_mistake(folder)
    _, status, findings = checked(folder, "good.yaml")
    assert status == 0, findings
    assert not [finding for finding in findings if finding["rule"] in rules]


@pytest.mark.parametrize("folder", WITH_STACK, ids=lambda folder: folder.name)
def test_the_same_rule_finds_the_mistake_in_a_stack_file(folder):
    case, _, findings = checked(folder, "stack.yaml")
    severe = {
        finding["rule"]
        for finding in findings
        if finding["severity"] in ("error", case["at_least"])
    }
    assert severe & rules_that_find_the_mistake(folder), findings


def test_no_sample_of_kuberays_gets_an_error(upstream):
    samples = sorted((upstream / "kuberay-1.7.0/samples").glob("*.yaml"))
    assert samples
    for sample in samples:
        status, findings = check(sample)
        assert status == 0, findings


@pytest.mark.parametrize("stack", sorted(ROOT.glob("stacks/*.yaml")), ids=lambda path: path.name)
def test_the_projects_stacks_get_no_finding(stack):
    assert check(stack) == (0, [])


def test_options_of_an_autoscaler_that_is_off_are_named():
    status, (found,) = check(DATA / "inputs/check-autoscaler-options-unused.yaml")
    assert (status, found["rule"]) == (0, "no-effect")
    assert "idleTimeoutSeconds has no effect" in found["message"]
