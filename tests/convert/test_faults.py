"""Faulty files: each fault is mended and listed, or reported."""

import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_ray.data import dig
from tests.convert.test_launcher import LAUNCHER
from tests.support import COMPLETE, DATA, documents, imported, piped, settings_of

CASES = sorted(path.parent for path in DATA.glob("cases/*/bad.yaml"))
# Where only the user can say what was meant.
UNMENDED = {
    "autoscaled-group-without-cpu",
    "gcs-port-in-worker-range",
    "object-store-exceeds-shm",
    "queue-below-min-gang",
    "queue-name-unknown",
    "serve-proxy-head-only",
    "volcano-job-on-existing-cluster",
}


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_a_fault_is_mended_and_listed_or_else_reported_as_check_does(case):
    assert imported((case / "good.yaml").read_text()).status == 0
    text = (case / "bad.yaml").read_text()
    result, finding = imported(text), piped("check", text).out.splitlines()[0]
    assert result.status == piped("check", result.out).status == (case.name in UNMENDED)
    if case.name in UNMENDED:
        assert finding in result.err
    else:
        assert f"mended: {finding.split(': ', 2)[2]}" in result.err


def places(value, path=()):
    steps = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [path] * bool(path) + [
        each for step in steps for each in places(value[step], (*path, step))
    ]


FILES = [
    [LAUNCHER],
    *(list(yaml.safe_load_all((case / "good.yaml").read_text())) for case in CASES),
    *(
        [each]
        for name, each in documents(settings_of(COMPLETE)).items()
        if "user-data" not in name and "policy" not in name
    ),
]
ODD = [
    None,
    "",
    "x y",
    "'",
    "\0",
    -1,
    0,
    2**70,
    1.5,
    True,
    [],
    [1],
    [None],
    [{}],
    [[]],
    {},
    {"a": []},
]


@settings(max_examples=150)
@given(st.data())
def test_no_shape_of_input_ends_in_a_traceback(data):
    file = copy.deepcopy(data.draw(st.sampled_from(FILES)))
    *path, key = data.draw(st.sampled_from(places(file)))
    dig(file, *path)[key] = data.draw(st.sampled_from(ODD))
    result = imported(*file)
    assert result.status == 2 or result.settings["ray_version"]
