"""Faulty files: each fault is mended and listed, or reported."""

import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_ray.core.data import dig
from tests.importer.test_launcher import LAUNCHER
from tests.importer.test_manifests import cluster, job, pods, started
from tests.support import COMPLETE, DATA, documents, imported, piped, settings_of

CASES = sorted(path.parent for path in DATA.glob("cases/*/bad.yaml"))
# Where only the user can say what was meant.
UNMENDED = {
    "autoscaled-group-without-cpu",
    "gcs-port-in-worker-range",
    "node-selector-misplaced",
    "launcher-node-config-misspelt",
    "object-store-exceeds-shm",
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
    "job-working-dir-only-on-head",
    "serve-replica-exceeds-every-pod",
    "service-fixed-storage-namespace",
}
# Where a value is discarded, which is no mend.
TOLD = {
    "launcher-activate-in-own-command": "warning: head_start_ray_commands[0]: Ray does not run",
    "launcher-flag-repeated": "warning: head_start_ray_commands[1] --dashboard-host: is given",
    "launcher-obsolete-keys": "dropped: initial_workers",
    "launcher-zone-outside-region": "dropped: provider.availability_zone",
}


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_a_fault_is_mended_and_listed_or_else_reported_as_check_does(case):
    assert imported((case / "good.yaml").read_text()).status == 0
    text = (case / "bad.yaml").read_text()
    result, finding = imported(text), piped("check", text).out.splitlines()[0]
    assert result.status == piped("check", result.out).status == (case.name in UNMENDED)
    if case.name in UNMENDED | KEPT_WITH_WARNING:
        assert finding in result.err
    elif case.name in TOLD:
        assert TOLD[case.name] in result.err
        assert "mended" not in result.err
    else:
        assert f"mended: {finding.split(': ', 2)[2]}" in result.err


def test_findings_of_one_rule_are_mended_or_left_each_on_its_own():
    result = imported(cluster(rayVersion="2.54.0", worker=pods(image="rayproject/ray:2.53.0")))
    assert "mended: spec.rayVersion: rayVersion is 2.54.0" in result.err
    assert "error: spec.workerGroupSpecs[0].template.spec.containers[0].image" in result.err


def test_nothing_is_mended_by_leaving_its_workload_out():
    broken = cluster(pods(livenessProbe={"exec": {"command": ["true"]}}), {"template": {}})
    result = imported(broken, job())
    assert "[probe-exec]" in result.err
    assert "mended" not in result.err


def test_one_fault_does_not_make_another_look_mended():
    no_cpu = pods(resources={})
    result = imported(cluster(started(port="16400"), no_cpu, enableInTreeAutoscaling=True))
    alone = piped("check", cluster(worker=no_cpu, enableInTreeAutoscaling=True))
    assert alone.status == 1
    assert all(
        f"mended: {line.split(': ', 2)[-1]}" not in result.err for line in alone.out.splitlines()
    )


@pytest.mark.parametrize("flag", ['--resources={"a":1}', "--object-store-memory=1000"])
def test_a_flag_whose_value_is_lost_or_still_wrong_is_not_mended(flag):
    start = f"ray start --address=$RAY_HEAD_IP:6379 {flag}"
    result = imported(LAUNCHER | {"worker_start_ray_commands": [start]})
    (line,) = (each for each in result.err.splitlines() if "[start-flag-value]" in each)
    assert result.status == 1
    assert ": error: " in line


def test_a_number_that_no_stack_file_can_hold():
    result = imported(LAUNCHER | {"upscaling_speed": float("inf")})
    assert result.status == 2
    assert "upscaling_speed: is .inf" in result.err


def test_what_only_a_running_cluster_has_is_dropped():
    made = cluster(worker=pods() | {"scaleStrategy": {"workersToDelete": ["a-cpu-x"]}})
    made["metadata"] = {
        "name": "a-xyz",
        "labels": {"ray.io/originated-from-crd": "RayJob"},
        "ownerReferences": [{"kind": "RayJob", "name": "a"}],
    }
    beside = imported({"kind": "List", "items": [job(), made]})
    assert beside.out == imported(job()).out
    assert "dropped: this cluster is made by the RayJob a." in beside.err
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
