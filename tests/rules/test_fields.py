"""Findings about fields: where they point, and that a placeholder draws none."""

import pytest

from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import Unknown, concat, placeholder
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.kubernetes.validate import manifest_problems
from tests.rules.command import check, saved
from tests.rules.mutations import MANIFESTS, Mutation, places
from tests.rules.rows.fields import cron
from tests.rules.support import env, group, job
from tests.support import DATA, config, example, problems

SHARED, JOB = "kubernetes.clusters.shared", "kubernetes.jobs.nightly"
SMALL, SERVICE = f"{SHARED}.workers.small", "kubernetes.services.model"
OUTPUT = Unknown("value")


def ray(**fields):
    return {"spec": {"containers": [{"name": "side", "image": "a"}, {"name": "ray", **fields}]}}


@pytest.fixture
def findings(tmp_path):
    return lambda changes: check(saved(tmp_path / "a.yaml", {"config": config(example(changes))}))[
        1
    ]


@pytest.mark.parametrize(
    ("place", "value", "inner", "rule"),
    [
        (f"{SMALL}.pod_template", ray(arg=["a"]), ".spec.containers[1].arg", "field-unknown"),
        (
            f"{SMALL}.pod_template",
            ray(env=env(A=1)),
            ".spec.containers[1].env[0].value",
            "field-invalid",
        ),
        (
            f"{SMALL}.pod_template",
            ray(startupProbe={"exec": {"command": ["a"]}}),
            ".spec.containers[1].startupProbe",
            "pod-refused",
        ),
        (
            f"{SHARED}.pod_template",
            {"spec": {"dnsPolicy": "Host"}},
            ".spec.dnsPolicy",
            "pod-refused",
        ),
        (f"{JOB}.tolerations", [{"key": "a", "efect": "NoSchedule"}], "[0].efect", "field-unknown"),
        (f"{JOB}.node_selector", {"pool": "a b"}, ".pool", "pod-refused"),
        (
            f"{SMALL}.volumes",
            {"a": {"mount_path": "/a", "source": {"pvc": {}}}},
            ".a.source.pvc",
            "field-unknown",
        ),
        (
            f"{SHARED}.manifest",
            {"spec": {"headGroupSpec": {"serviceType": "LB"}}},
            ".spec.headGroupSpec.serviceType",
            "service-refused",
        ),
        (f"{JOB}.manifest", {"spec": {"ttlSeconds": 5}}, ".spec.ttlSeconds", "field-unknown"),
    ],
)
def test_a_mistake_is_reported_once_at_the_setting_that_has_it(place, value, inner, rule, findings):
    found = [finding for finding in findings({place: value}) if finding["severity"] == "error"]
    assert [(finding["message"].partition(": ")[0], finding["rule"]) for finding in found] == [
        (place + inner, rule)
    ]


def test_an_override_is_validated_in_the_spelling_that_is_deployed(findings):
    resources = {"requests": {"cpu": 0.5}}
    assert findings({f"{SMALL}.pod_template": ray(resources=resources, workingDir="")}) == []


@pytest.mark.slow
@pytest.mark.parametrize("document", MANIFESTS[:3], ids=lambda each: each["kind"])
def test_a_placeholder_in_any_place_draws_no_finding_about_fields(document):
    late, around = placeholder(Unknown("value")), ClusterContext("1.7.0", {})
    rules = {"field-unknown", "field-invalid", "pod-refused", "pod-resources", "service-refused"}
    for index, path in enumerate(places(document["spec"], ("spec",))):
        is_text = isinstance(dig(document, *path), str)
        value = concat("a-", late) if is_text and index % 2 else late
        found = manifest_problems(Mutation(document, path, "set", value).applied(), around)
        assert not [finding for finding in found if finding.rule in rules], path


def test_a_mistake_in_a_cron_jobs_template_has_its_own_line(tmp_path):
    file = saved(tmp_path / "cron.yaml", cron(job(group(imagePullPolicy="Sometimes"))))
    (finding,) = check(file, "--ignore", "operator-feature")[1]
    assert finding["message"].startswith("spec.jobTemplate.rayClusterSpec.headGroupSpec.")
    assert "Sometimes" in file.read_text().splitlines()[finding["line"] - 1]


@pytest.mark.parametrize(
    "variables",
    [
        env(PIN=987654321),
        ["PIN=987654321"],
        "PIN=987654321",
        [{"name": "PIN", "valueFrom": 987654321}],
    ],
)
def test_a_mistyped_variable_is_not_shown(variables, tmp_path):
    status, (finding,) = check(saved(tmp_path / "job.yaml", job(group(env=variables))))
    assert (status, finding["rule"]) == (1, "field-invalid")
    assert "987654321" not in str(finding)


@pytest.mark.parametrize(
    ("name", "rule", "words"),
    [
        ("skips-wrong-api-version", "kind-unknown", "no RayCluster in the apiVersion 'v1'"),
        ("gang-without-replicas", "gang-exceeds-queue", "allows 3 (4 for worker group general)"),
    ],
)
def test_files_that_cannot_work(name, rule, words):
    status, (finding,) = check(DATA / f"inputs/check-{name}.yaml")
    assert (status, finding["rule"]) == (1, rule)
    assert words in finding["message"]


@pytest.mark.parametrize(
    ("place", "spec"),
    [
        (SHARED, {"historyServerOptions": {"collectorOptions": {"image": "a", "env": OUTPUT}}}),
        (JOB, {"deletionStrategy": {"deletionRules": OUTPUT}}),
        (SERVICE, {"serveService": {"spec": {"ports": [{"name": OUTPUT, "port": 80}]}}}),
    ],
)
def test_nothing_is_missed_in_what_an_output_may_hold(place, spec):
    served = {f"{SERVICE}.serve_config.applications": [{"import_path": "a:app"}]}
    settings = example(served | {f"{place}.manifest": {"spec": spec}})
    assert problems(settings) == {}
    assert "drops the port" not in str(problems(settings, "warning"))


def test_an_entrypoint_that_kuberay_pastes_is_reported_at_its_setting():
    own = {"spec": {"submissionMode": "SidecarMode"}}
    settings = example({f"{JOB}.entrypoint": "cd /a && python a.py", f"{JOB}.manifest": own})
    assert "ends the entrypoint" in problems(settings, "warning")[f"{JOB}.entrypoint"]
