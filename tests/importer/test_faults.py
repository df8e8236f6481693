"""Faulty files: each error is gone from the stack file, or is reported."""

import copy
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_ray.core.data import dig
from tests.importer.test_launcher import LAUNCHER
from tests.importer.test_manifests import cluster, job, pods
from tests.support import DATA, imported, piped

# The first is a stack file already. The second's image does not tell its Python, so even its good
# file is not ready.
LEFT_OUT = {"eks-selector-no-pool", "launcher-workers-without-role"}
CASES = sorted(path for path in DATA.glob("cases/*") if path.is_dir() and path.name not in LEFT_OUT)
# Where only the user can say what was meant.
STILL_ERRORS = {
    "autoscaled-group-without-cpu",
    "gcs-port-in-worker-range",
    "node-selector-misplaced",
    "launcher-node-config-misspelt",
    "object-store-exceeds-shm",
    "pip-pins-other-ray",
    "queue-below-min-gang",
    "queue-name-unknown",
    "serve-proxy-head-only",
    "serve-working-dir-local",
    "volcano-job-on-existing-cluster",
}
KEPT_WITH_WARNING = {
    "autoscaler-gpu-key-unknown",
    "autoscaler-without-tls",
    "command-blocks-ray-start",
    "head-memory-too-small",
    "image-ray-ml-gone",
    "job-working-dir-only-on-head",
    "launcher-activate-in-own-command",
    "launcher-flag-repeated",
    "llm-accelerator-not-on-nodes",
    "serve-replica-exceeds-every-pod",
    "service-fixed-storage-namespace",
}
DROPPED = {
    "launcher-obsolete-keys": "dropped: initial_workers",
    "launcher-zone-outside-region": "dropped: provider.availability_zone",
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_an_error_is_gone_or_else_reported_under_the_same_rule(case):
    assert imported((case / "good.yaml").read_text()).status == 0
    text = (case / "bad.yaml").read_text()
    result = imported(text)
    assert result.status == piped("check", result.out).status == (case.name in STILL_ERRORS)
    is_reported = not rules_in(result.err).isdisjoint(rules_in(piped("check", text).out))
    assert is_reported == (case.name in STILL_ERRORS | KEPT_WITH_WARNING)
    assert DROPPED.get(case.name, "") in result.err


def rules_in(output):
    return set(re.findall(r"(?:error|warning): .* \[([\w-]+)\]$", output, re.MULTILINE))


def test_versions_that_differ_between_images_stay_an_error():
    result = imported(cluster(rayVersion="2.54.0", worker=pods(image="rayproject/ray:2.53.0")))
    assert "changed: spec.rayVersion: rayVersion is now 2.55.1" in result.err
    assert (result.status, "version-mismatch" in rules_in(result.err)) == (1, True)


def test_a_workload_that_is_left_out_is_an_error():
    result = imported(cluster(worker={"template": {}}), job())
    assert (result.status, piped("check", result.out).status) == (1, 1)
    assert "RayCluster a is left out" in result.err


@pytest.mark.parametrize("flag", ['--resources={"a":1}', "--object-store-memory=1000"])
def test_a_flag_whose_value_is_lost_or_still_wrong_is_an_error(flag):
    start = f"ray start --address=$RAY_HEAD_IP:6379 {flag}"
    result = imported(LAUNCHER | {"worker_start_ray_commands": [start]})
    line = next(line for line in result.err.splitlines() if "[start-flag-value]" in line)
    assert result.status == 1
    assert ": error: " in line


def test_a_number_that_no_stack_file_can_hold():
    result = imported(LAUNCHER | {"upscaling_speed": float("inf")})
    assert result.status == 2
    assert "upscaling_speed: The value is .inf" in result.err


def test_what_only_a_running_cluster_has_is_dropped():
    made = cluster(worker=pods() | {"scaleStrategy": {"workersToDelete": ["a-cpu-x"]}})
    made["metadata"] = {
        "name": "a-xyz",
        "labels": {"ray.io/originated-from-crd": "RayJob"},
        "ownerReferences": [{"kind": "RayJob", "name": "a"}],
    }
    beside = imported({"kind": "List", "items": [job(), made]})
    assert beside.out == imported(job()).out
    assert "dropped: This cluster is created by the RayJob a." in beside.err
    alone = imported(made)
    assert alone.out == imported(cluster() | {"metadata": {"name": "a-xyz"}}).out
    assert "dropped: spec.workerGroupSpecs[0].scaleStrategy" in alone.err


def test_a_repeated_variable_is_listed():
    result = imported(cluster(pods(env=[{"name": "A", "value": value} for value in "xy"])))
    assert result.settings["kubernetes"]["clusters"]["a"]["head"]["env"] == {"A": "y"}
    assert "dropped: spec.headGroupSpec.template.spec.containers[0].env[0]" in result.err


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
    *([yaml.safe_load(file.read_text())] for file in sorted(DATA.glob("launchers/*.yaml"))),
    *([manifest] for manifest in yaml.safe_load_all((DATA / "valid/manifests.yaml").read_text())),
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


@pytest.mark.slow
@pytest.mark.parametrize("examples", [40, pytest.param(150, marks=pytest.mark.slow)])
def test_no_shape_of_input_ends_in_a_traceback(examples):
    @settings(max_examples=examples)
    @given(st.data())
    def check(data):
        file = copy.deepcopy(data.draw(st.sampled_from(FILES)))
        *path, key = data.draw(st.sampled_from(places(file)))
        dig(file, *path)[key] = data.draw(st.sampled_from(ODD))
        result = imported(*file)
        assert result.status == 2 or result.settings["ray_version"]

    check()
