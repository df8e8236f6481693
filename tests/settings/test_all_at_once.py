"""One error never hides another, and none is reported twice."""

import pytest

from tests.support import DATA, changed, problems, settings_of

SERVE = {"serve_config": {"applications": [{"import_path": "main:app"}]}}
MACHINE = {"instance_type": "c6i.large"}


def test_two_clusters_that_break_one_rule_are_both_reported():
    assert list(problems(settings_of(DATA / "inputs/stack-two-faults.yaml"))) == [
        "ec2.clusters.first.workers.cpu.min",
        "ec2.clusters.second.cluster_config.max_workers",
    ]


@pytest.mark.parametrize(
    ("section", "usual", "one", "other"),
    [
        (
            "kubernetes.clusters",
            {"workers": {"a": {}}},
            {"ports.gcs": 16400},
            {"manifest.spec.headGroupSpec.rayStartParams.node-manager-port": "8076"},
        ),
        (
            "kubernetes.clusters",
            {},
            {"workers.a": {"min": 3, "max": 2}},
            {
                "manifest.spec.workerGroupSpecs": [{"groupName": "a", "minReplicas": 3}],
                "workers.a": {},
            },
        ),
        ("kubernetes.clusters", {}, {"workers.A_B": {}}, {"manifest.metadata.name": "Not A Name"}),
        (
            "kubernetes.jobs",
            {"entrypoint": "true"},
            {"clean_up": False, "clean_up_delay_seconds": 5},
            {"manifest.spec.backoffLimit": -1},
        ),
        (
            "kubernetes.services",
            SERVE,
            {"serve_config.http_options.port": 9000},
            {"serve_config.http_options.host": "127.0.0.1"},
        ),
        ("ec2.clusters", {"workers": {"a": MACHINE}}, {"ports.gcs": 16400}, {"ports.serve": 8265}),
    ],
    ids=["port-collision", "worker-limits", "name", "job-settings", "serve-port", "on EC2"],
)
def test_an_error_in_a_setting_hides_none_in_another_cluster(section, usual, one, other):
    def errors_of(**clusters):
        settings = {name: changed(usual, edits) for name, edits in clusters.items()}
        return problems(changed({"ray_version": "2.61.0"}, {section: settings}))

    alone = [errors_of(one=one), errors_of(other=other)]
    assert [len(errors) for errors in alone] == [1, 1]
    assert errors_of(one=one, other=other) == alone[0] | alone[1]


def test_a_finding_in_a_manifest_is_in_the_words_of_settings():
    job = {"entrypoint": "true", "clean_up": False, "clean_up_delay_seconds": 5}
    errors = problems({"ray_version": "2.61.0", "kubernetes": {"jobs": {"j": job}}})
    assert "the setting clean_up" in errors["kubernetes.jobs.j.clean_up_delay_seconds"]


def test_a_circle_of_queues_is_reported_once():
    queues = {"a": {"parent": "b"}, "b": {"parent": "a"}}
    kubernetes = {"volcano": {"policy": "capacity"}, "queues": queues}
    assert list(problems({"ray_version": "2.61.0", "kubernetes": kubernetes})) == [
        "kubernetes.queues.a.parent"
    ]
