import pytest
from hypothesis import strategies as st

from pulumi_ray.core.data import walk
from pulumi_ray.core.placeholders import Unknown
from pulumi_ray.core.problems import dotted
from tests.support import changed, example, problems, sampled, spec_of

TRAIN, SHARED = "ec2.clusters.train", "kubernetes.clusters.shared"

MISTAKES = [
    ("probs", {"period_seconds": 3}, "Did you mean probes?"),
    (f"{TRAIN}.head.instance_typ", "m6i.large", "Did you mean instance_type?"),
    ("allow.dashbord", ["10.0.0.0/8"], "Did you mean dashboard?"),
    ("ray_version", 2.6, "read as the number 2.6"),
    ("ray_version", "2.40.0", "2.51 or a later"),
    ("ray_version", "2.61", "not a full Ray version"),
    ("python_version", 3.1, "in quotes"),
    ("kubernetes.operator.version", "1.4.2", "1.5 to 1.7"),
    ("auth", "password", "'token' or 'none'"),
    ("ports.gcs", 70000, "1024 to 65535"),
    ("ports.gcs", True, "is not a number"),
    ("ports.gcs", "high", "is not a whole number"),
    ("ports.gcs", 16400, "inside the worker port range 10002-19999"),
    ("ports.agent", 61080, "and the metrics port 61080 are one port"),
    ("ports.agent", 8265, "reserves on every worker"),
    ("ports.worker_range", {"first": 44000, "last": 44220}, "autoscaler_metrics port 44217"),
    ("ports.worker_range", {"first": 30000, "last": 20000}, "is not a valid range"),
    ("probes.period_seconds", 0, "greater than or equal to 1"),
    ("network.cidr", "10.40.0.1/16", "Write 10.40.0.0/16"),
    ("network.cidr", "10.40.0.0/33", "not a CIDR"),
    ("network.cidr", "10.0.0.0/8", "/16 to /22"),
    ("network.zones", 9, "from 1 to 6"),
    ("allow.dashboard", ["0.0.0.0/0"], "allow_public: [dashboard]"),
    ("allow.client", ["0.0.0.0/1", "128.0.0.0/1"], "to everyone"),
    ("allow.client", ["::/0"], "to everyone"),
    ("allow.client", "10.0.0.0/8", "is not a list"),
    ("env.VERSION", 1.1, "Put it in quotes"),
    ("env.AUTOSCALER_METRIC_PORT", 1234, "Set ports.autoscaler_metrics"),
    ("tags.ray-cluster-name", "x", "reserved"),
    (f"{TRAIN}.workers.cpu.min", 11, "above max"),
    (f"{TRAIN}.workers.cpu.ports.gcs", 7000, "Set ports.gcs on the cluster"),
    (f"{TRAIN}.workers.cpu.node_config.SubnetIds", ["subnet-1"], "Use subnet_ids"),
    (f"{TRAIN}.workers.cpu.node_config.UserData", "x", "would bypass"),
    (f"{TRAIN}.workers.cpu.node_config.IamInstanceProfile", {"Name": "x"}, "Use iam"),
    (f"{TRAIN}.workers.a b", {"instance_type": "c6i.large"}, "cannot be the name"),
    (f"{TRAIN}.start_params.port", 7000, "Set ports.gcs"),
    (f"{TRAIN}.head", 3, "is not a mapping"),
    (f"ec2.clusters.{'x' * 43}", {}, "Shorten it to 42"),
    (f"kubernetes.clusters.{'x' * 54}", {}, "Shorten it to 53"),
    (f"kubernetes.jobs.{'x' * 48}", {"entrypoint": "true"}, "Shorten it to 47"),
    ("kubernetes.jobs.shared", {"entrypoint": "true"}, "same name as clusters.shared"),
    (f"{SHARED}.head.memory", "8GB", "not a quantity"),
    (f"{SHARED}.head.memory", 8, "means 8 bytes"),
    (f"{SHARED}.head.cpu", "2Gi", "not a number of CPUs"),
    (f"{SHARED}.queue", "reserch", "Did you mean research?"),
    (f"{SHARED}.workers.small.max", Unknown("x"), "must be known at preview"),
]


@pytest.mark.parametrize(("path", "value", "words"), MISTAKES)
def test_an_error_is_reported_once_where_it_was_written(path, value, words):
    errors = problems(example({path: value}))
    assert list(errors) == [path]
    assert words in errors[path]
    assert "is required" not in errors[path]


@pytest.mark.parametrize(
    ("section", "settings", "key", "what"),
    [
        ("network", {"existing": {"subnet_ids": ["subnet-01"]}, "zones": 2}, "zones", "VPC"),
        ("kubernetes.eks", {"existing": "prod", "disk_gib": 64}, "disk_gib", "cluster"),
        ("kubernetes.volcano", {"existing": True, "values": {}}, "values", "installation"),
    ],
)
def test_a_key_that_existing_ignores_is_refused(
    section: str, settings: dict[str, object], key: str, what: str
) -> None:
    assert problems(changed({"ray_version": "2.61.0"}, {section: settings})) == {
        f"{section}.{key}": (
            f"{key} has no effect on an existing {what}. Remove {key} or existing. "
        )
    }


def test_all_errors_come_at_once():
    mistakes = {
        "probs": {},
        "ports.dashboard": 16400,
        "network.cidr": "nonsense",
        f"{TRAIN}.workers.cpu.min": 11,
        f"{TRAIN}.head.instance_type": 5,
        f"{SHARED}.head.memory": "lots",
        "kubernetes.jobs.nightly.queue": "missing",
        "kubernetes.operator.version": "1.2.0",
    }
    too_big = {f"{SHARED}.workers.small.cpu": 100}
    assert set(problems(example(mistakes | too_big))) == {*mistakes, f"{SHARED}.queue"}


def test_required_settings_are_named():
    errors = problems({"ec2": {"clusters": {"a": {"workers": {"w": {}}}}}})
    assert "is required" in errors["ray_version"]
    assert set(errors) == {"ray_version", "ec2.clusters.a.workers.w.instance_type"}


@pytest.mark.parametrize(
    "changes",
    [
        {"allow.dashboard": ["0.0.0.0/0"], "allow_public": ["dashboard"]},
        {f"{SHARED}.queue": "theirs", "kubernetes.queues.theirs": {"existing": True}},
        {f"{SHARED}.queue": "default"},
        {f"{SHARED}.workers.small.max": "7", "probes": None},
    ],
)
def test_accepted(changes):
    assert problems(example(changes)) == {}


def test_settings_merge_by_key_down_to_a_group():
    changes = {
        "env": {"A": 1},
        f"{SHARED}.env": {"B": True},
        f"{SHARED}.workers.small.ports.metrics": 9090,
    }
    group = spec_of(example(changes)).kubernetes.clusters["shared"].workers["small"]
    assert (group.ports.metrics, group.ports.agent, group.probes.period_seconds) == (9090, 61365, 7)
    assert group.env == {"A": "1", "B": "true"}


@pytest.mark.parametrize(
    ("ray", "kuberay", "refused"),
    [("2.61.0", "1.7.0", False), ("2.59.0", "1.7.0", True), ("2.61.0", "1.6.0", True)],
)
def test_autoscaling_on_a_custom_gcs_port_needs_versions_that_can_be_told(ray, kuberay, refused):
    settings = example({"ray_version": ray, "kubernetes.operator.version": kuberay})
    errors = problems(settings)
    assert list(errors) == (["ports.gcs"] if refused else [])
    assert all("Ray 2.60 or later with KubeRay 1.7 or later" in text for text in errors.values())


PATHS = [dotted(path) for path, _ in walk(example()) if path and int not in map(type, path)]


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


@sampled(changes=st.dictionaries(st.sampled_from(PATHS), JUNK, max_size=3))
def test_any_junk_gets_problems_with_a_cause_and_a_fix(changes):
    for text in problems(example(changes)).values():
        assert text.count(".") >= 2
