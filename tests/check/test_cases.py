import json

import pytest

from tests.check.command import check
from tests.support import DATA, ROOT

CASES = sorted(path.parent for path in DATA.glob("cases/*/case.json"))


def test_all_cases_are_there():
    assert len(CASES) == 24


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_the_bad_file_gets_its_finding_and_the_good_one_does_not(folder):
    case = json.loads((folder / "case.json").read_text())
    options = ["--kuberay", case["kuberay"]] if "kuberay" in case else []
    status, findings = check(folder / "bad.yaml", *options)
    severe = [each for each in findings if each["severity"] in ("error", case["at_least"])]
    expected = set()
    for word in case["must_mention"]:
        saying = {each["rule"] for each in severe if word in f"{each['message']} {each['fix']}"}
        assert saying, (word, findings)
        expected |= saying
    assert status == 1 or case["at_least"] == "warning"

    status, findings = check(folder / "good.yaml", *options)
    assert status == 0, findings
    assert not [each for each in findings if each["rule"] in expected]


def test_no_sample_of_kuberays_gets_an_error(upstream):
    samples = sorted((upstream / "kuberay-1.7.0/samples").glob("*.yaml"))
    assert samples
    for sample in samples:
        status, findings = check(sample)
        assert status == 0, findings


@pytest.mark.parametrize("stack", sorted(ROOT.glob("stacks/*.yaml")), ids=lambda path: path.name)
def test_the_projects_stacks_get_no_finding(stack):
    assert check(stack) == (0, [])
