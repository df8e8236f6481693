"""Changes one field of a valid launcher file, and compares our verdict with Ray's and boto3's."""

import re
from collections import Counter
from importlib.resources import files

import pytest
import yaml

from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import errors
from pulumi_ray.rules import check_launcher
from tests.rules import ray_up
from tests.rules.mutations import mutations, sample
from tests.support import DATA

pytestmark = pytest.mark.e2e

FILES = [*sorted(DATA.glob("launchers/*.yaml")), files("ray.autoscaler") / "aws/defaults.yaml"]
VALUES = ("text", "7", 7, -1, 1.5, True, None, [], ["text"], {}, {"key": "text"})
# Ray and boto3 let these through, and they fail later. A pattern for our error, and why.
FAILS_LATER = {
    r"is true, and must be a whole number": "a bool is an int to boto3, and EC2 is sent True",
    r"SubnetIds: The value is the text": "each of its letters is looked up as a subnet",
    r"(DeviceName|DeviceIndex|Key|Tags) is required|EC2 refuses": "EC2 checks more than boto3",
    r"has no InstanceType": "EC2's default type runs none of today's images",
    r"(run_options|rsync_exclude)\[0\]": "Ray joins them as text, once the node is up",
    r"min_workers: .*(below zero|above max)": "the autoscaler asserts both",
}


def changes_the_shape(mutation):
    """AWS validates another id or name of the same type, and its answers here are canned."""
    original, path, change, value = mutation
    return change != "set" or type(value) is not type(dig(original, *path)) or value == -1


@pytest.fixture(scope="module")
def refusal(tmp_path_factory):
    with ray_up.offline(tmp_path_factory.mktemp("home")):
        yield ray_up.refusal


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_the_files_are_valid(file, refusal):
    document = yaml.safe_load(file.read_text())
    assert refusal(document) is None
    assert check_launcher(document) == []


def test_we_refuse_what_they_refuse_and_nothing_that_works(refusal):
    valid = [yaml.safe_load(file.read_text()) for file in FILES]
    verdicts, wrong = Counter(), []
    every = (mutation for one in valid for mutation in mutations(one, VALUES))
    for mutation in sample(filter(changes_the_shape, every), 100):
        document = mutation.applied()
        theirs, ours = refusal(document), errors(check_launcher(document))
        unexplained = [e for e in ours if not any(re.search(p, str(e)) for p in FAILS_LATER)]
        if theirs and not ours:
            wrong.append(f"missed {mutation}: {theirs!r:.150}")
        elif not theirs and unexplained:
            wrong.append(f"refused {mutation}: {unexplained[0]!s:.150}".replace("\n", ""))
        verdicts["both refuse" if theirs else "fails later" if ours else "both accept"] += 1
    print(dict(verdicts))
    assert not wrong, "\n".join(wrong)
    assert min(verdicts["both refuse"], verdicts["both accept"]) > 5


def test_both_refuse_text_that_is_too_short(refusal):
    (short,) = [
        mutation.applied()
        for file in FILES
        for mutation in mutations(yaml.safe_load(file.read_text()), ["a"])
        if (mutation.path[-1], mutation.change) == ("LaunchTemplateName", "set")
    ]
    assert "valid min length: 3" in str(refusal(short))
    (found,) = errors(check_launcher(short))
    assert "3 or more characters" in found.message
