"""Changes one field of a valid launcher file, and compares our verdict with Ray's and boto3's.

A seeded sample runs by default, and all of them with LAUNCHER_MUTANTS=all.
"""

import copy
import os
import random
import re
from collections import Counter
from importlib.resources import files

import pytest
import yaml

from pulumi_ray.check import check_launcher
from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import dotted, errors
from tests.check import ray_up
from tests.support import DATA

pytestmark = pytest.mark.e2e

FILES = [*sorted(DATA.glob("launchers/*.yaml")), files("ray.autoscaler") / "aws/defaults.yaml"]
VALUES = ("text", "7", 7, -1, 1.5, True, None, [], ["text"], {}, {"key": "text"})
# Ray and boto3 let these through, and they fail later. A pattern for our error, and why.
FAILS_LATER = {
    r"is true, and must be a whole number": "a bool is an int to boto3, and EC2 is sent True",
    r"SubnetIds: is the text": "each of its letters is looked up as a subnet",
    r"(DeviceName|DeviceIndex|Key|Tags) is required|EC2 refuses": "EC2 checks more than boto3",
    r"has no InstanceType": "EC2's default type runs none of today's images",
    r"(run_options|rsync_exclude)\[0\]": "Ray joins them as text, once the node is up",
    r"min_workers: .*(below zero|above max)": "the autoscaler asserts both",
}


def places(value, path=()):
    steps = (
        value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)
    )
    for step in steps:
        yield (*path, step)
        yield from places(value[step], (*path, step))


def edits(document):
    """Each is what is done, the place that is emptied, the place that is filled, and its value."""
    for path in places(document):
        *holder, key = path
        value = dig(document, *path)
        yield "drop", path, None, None
        for other in VALUES:
            if type(other) is not type(value) or other == -1:
                yield f"retype as {other!r}", None, path, other
        if isinstance(key, str):
            for spelling in {key[:-1], key.swapcase()}:
                yield f"misspell as {spelling}", path, (*holder, spelling), value
            above = (holder[:end] for end in reversed(range(len(holder))))
            beside = ((*holder, each) for each in dig(document, *holder) if each != key)
            for homes in (above, beside):
                for home in (each for each in homes if isinstance(dig(document, *each), dict)):
                    if key not in dig(document, *home):
                        yield f"move to {dotted(tuple(home))}", path, (*home, key), value
                        break


def mutants():
    for file in FILES:
        valid = yaml.safe_load(file.read_text())
        for what, emptied, filled, value in sorted(edits(valid), key=repr):
            yield f"{file.name}: {dotted(emptied or filled)}: {what}", valid, emptied, filled, value


def mutated(valid, emptied, filled, value):
    document = copy.deepcopy(valid)
    if emptied:
        del dig(document, *emptied[:-1])[emptied[-1]]
    if filled:
        dig(document, *filled[:-1])[filled[-1]] = copy.deepcopy(value)
    return document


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
    chosen = list(mutants())
    if os.environ.get("LAUNCHER_MUTANTS") != "all":
        chosen = random.Random(12).sample(chosen, 100)
    verdicts, wrong = Counter(), []
    for title, *edit in chosen:
        document = mutated(*edit)
        theirs, ours = refusal(document), errors(check_launcher(document))
        unexplained = [e for e in ours if not any(re.search(p, str(e)) for p in FAILS_LATER)]
        if theirs and not ours:
            wrong.append(f"missed {title}: {theirs!r:.150}")
        elif not theirs and unexplained:
            wrong.append(f"refused {title}: {unexplained[0]!s:.150}".replace("\n", ""))
        verdicts["both refuse" if theirs else "fails later" if ours else "both accept"] += 1
    print(dict(verdicts))
    assert not wrong, "\n".join(wrong)
    assert min(verdicts["both refuse"], verdicts["both accept"]) > 5
