"""The rules run on what a stack file renders."""

import pytest

from tests.rules.command import check, rules, saved
from tests.support import config, example

SHARED, TRAIN = "kubernetes.clusters.shared", "ec2.clusters.train"
EXEC = {"name": "ray", "startupProbe": {"exec": {"command": ["true"]}, "httpGet": None}}
OVERRIDES = [
    (f"{SHARED}.head.pod_template", {"spec": {"containers": [EXEC]}}, "probe-exec"),
    (f"{SHARED}.workers.small.pod_template", {"spec": {"hostNetwork": True}}, "host-network"),
    (f"{SHARED}.manifest", {"spec": {"rayVersion": "2.60.1"}}, "version-mismatch"),
    (f"{SHARED}.head.start_params", {"num-cpu": 1}, "start-flag-unknown"),
    (f"{SHARED}.head.start_params", {"object-store-memory": 2**34}, "memory-fits"),
    ("kubernetes.jobs.nightly.manifest", {"spec": {"backoffLimit": -1}}, "job-settings"),
    (f"{TRAIN}.cluster_config", {"initial_workers": 1}, "launcher-key-dropped"),
    (f"{TRAIN}.cluster_config", {"upscaling_sped": 1}, "launcher-key"),
    (f"{TRAIN}.head.start_params", {"include-log-monitor": "maybe"}, "start-flag-value"),
    (f"{TRAIN}.workers.cpu.start_params", {"num-cpu": 1}, "start-flag-unknown"),
]


@pytest.fixture
def stack(tmp_path):
    return lambda changes: saved(tmp_path / "Pulumi.x.yaml", {"config": config(example(changes))})


@pytest.mark.parametrize(("place", "value", "rule"), OVERRIDES)
def test_an_override_is_validated_where_it_is_written(place, value, rule, stack):
    file = stack({place: value})
    (finding,) = check(file)[1]
    assert finding["rule"] == rule
    assert finding["message"].startswith(place)
    lines = [line.strip() for line in file.read_text().splitlines()]
    assert 0 <= finding["line"] - 1 - lines.index(f"{place.rpartition('.')[2]}:") <= 5


@pytest.mark.parametrize(("place", "value", "rule"), OVERRIDES)
def test_a_rule_is_switched_off_by_name(place, value, rule, stack):
    own = ".".join(place.split(".")[:3])
    assert check(stack({place: value}), "--ignore", rule) == (0, [])
    assert check(stack({place: value, "ignore_rules": [rule]})) == (0, [])
    assert check(stack({place: value, f"{own}.ignore_rules": [rule]})) == (0, [])


def test_one_clusters_switch_leaves_the_others_alone(stack):
    flag = {f"{each}.head.start_params": {"num-cpu": 1} for each in (SHARED, TRAIN)}
    (finding,) = check(stack({**flag, f"{SHARED}.ignore_rules": ["start-flag-unknown"]}))[1]
    assert finding["message"].startswith(TRAIN)


@pytest.mark.parametrize("place", ["ignore_rules", f"{SHARED}.ignore_rules"])
@pytest.mark.parametrize("name", ["probe-exce", "setting", "unreadable"])
def test_an_unknown_rule_is_refused_once(place, name, stack):
    status, findings = check(stack({place: [name]}))
    assert (status, rules(findings)) == (1, ["setting"])
    assert findings[0]["message"].startswith(f"{place}[0]: {name} is not a rule")
