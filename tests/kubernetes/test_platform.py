"""What Volcano's installation needs beside its chart, and the warnings about older versions."""

import pytest

from pulumi_ray.kubernetes.client.kubeconfig import cluster_flags
from pulumi_ray.kubernetes.schedulers.volcano import chart
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec
from tests.support import changed, problems

JOB = {"ray_version": "2.61.0", "kubernetes": {"jobs": {"j": {"entrypoint": "true"}}}}


def certificate_pod(**values):
    return chart.certificate_job(VolcanoSpec(values=values))["template"]["spec"]


def test_the_certificate_job_follows_the_charts_values():
    affinity, own = {"nodeAffinity": {"a": 1}}, {"nodeAffinity": {"b": 2}}
    tags = {"image_tag_version": "all", "admission_image_tag_version": "own"}
    pod = certificate_pod(
        basic={**tags, "image_pull_policy": "Never"},
        custom={"default_affinity": affinity, "admission_init_csc": {"runAsUser": 7}},
    )
    (main,) = pod["containers"]
    assert (main["image"], main["imagePullPolicy"]) == ("volcanosh/vc-webhook-manager:own", "Never")
    assert (pod["affinity"], main["securityContext"]["runAsUser"]) == (affinity, 7)
    both = {"default_affinity": affinity, "admission_affinity": own}
    assert certificate_pod(custom=both)["affinity"] == own


def test_no_certificate_is_created_without_the_webhook():
    assert chart.has_webhook(VolcanoSpec())
    assert not chart.has_webhook(VolcanoSpec(values={"custom": {"admission_enable": False}}))


@pytest.mark.parametrize(
    ("setting", "old", "fixed", "words"),
    [
        ("operator.version", "1.5.2", "1.6.0", "keeps its share of its queue for ever"),
        ("volcano.version", "1.13.3", "1.14.0", "stops all scheduling"),
    ],
)
def test_a_version_with_a_known_bug_draws_a_warning(setting, old, fixed, words):
    def warnings(version):
        edits = {"kubernetes.volcano.policy": "capacity", f"kubernetes.{setting}": version}
        return " ".join(problems(changed(JOB, edits), "warning").values())

    assert words in warnings(old)
    assert warnings(fixed) == ""


@pytest.mark.parametrize(
    ("ray", "python", "severity", "words"),
    [
        ("2.54.0", "3.14", "error", "There is no Ray 2.54.0 for Python 3.14"),
        ("2.52.0", "3.13", "warning", "no image rayproject/ray:2.52.0-py313"),
    ],
)
def test_a_default_image_that_was_never_published(ray, python, severity, words):
    settings = JOB | {"ray_version": ray, "python_version": python}
    assert words in " ".join(problems(settings, severity).values())
    assert problems(settings | {"ray_version": "2.61.0"}, severity) == {}


@pytest.mark.parametrize(
    ("ray", "python", "is_published"),
    [
        ("2.60.1", "3.10", True),
        ("2.61.0", "3.10", False),
        ("2.61.0", "3.10.13", False),
        ("2.54.0", "3.14", False),
    ],
)
def test_a_python_that_ray_has_no_wheel_for(ray, python, is_published):
    wanted = {"ray_version": ray, "python_version": python}
    for settings in (JOB | wanted, wanted | {"ec2": {"clusters": {"a": {}}}}):
        found = " ".join([*problems(settings, "warning").values(), *problems(settings).values()])
        assert ("Use Python 3.12" not in found) == is_published


@pytest.mark.parametrize(
    ("context", "kubeconfig", "flags"),
    [
        (None, None, []),
        ("c", __file__, ["--kubeconfig", __file__, "--context", "c"]),
        (None, ' {"current-context":\t"prod", "token": "hush"}', ["--context", "prod"]),
        (None, {"current-context": "prod", "token": "hush" * 999}, ["--context", "prod"]),
        (None, "{token: hush", []),
        (None, "current-context: prod\nusers: [{token: hush}]\n", ["--context", "prod"]),
        ("c", '{"current-context": "prod"}', ["--context", "c"]),
    ],
)
def test_a_command_names_its_cluster_and_no_credential(context, kubeconfig, flags):
    assert cluster_flags(context, kubeconfig) == flags
