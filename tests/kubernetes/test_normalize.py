"""What is deployed is what KubeRay writes back, and the older spelling counts as no edit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import Unknown, fill, placeholder
from pulumi_ray.core.quantity import amount, canonical
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from tests.support import DATA, changed, container, documents, settings_of, spec_of

RUNS_AGAIN = settings_of(DATA / "inputs/stack-job-runs-again.yaml")
GROUP = "spec.rayClusterSpec.workerGroupSpecs[0].template.spec.containers[0]"
CERTIFICATE = "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        *(("0.5", "500m"), (0.25, "250m"), ("1000m", "1"), (2, "2"), ("2000", "2k"), ("0Gi", "0")),
        *(("1.5Gi", "1536Mi"), ("2048Mi", "2Gi"), ("1000Mi", "1000Mi"), ("1.5G", "1500M")),
        *(("1e3", "1k"), ("0.5Ki", "512"), ("1073741824", "1073741824"), ("lots", "lots")),
    ],
)
def test_a_quantity_gets_the_spelling_that_kubernetes_keeps(typed, stored):
    assert canonical(typed) == stored


@given(st.decimals(0, 4096, places=3), st.sampled_from(["", "m", "k", "G", "Ki", "Mi", "Gi"]))
def test_respelling_keeps_the_amount_and_is_final(number, suffix):
    stored = canonical(f"{number}{suffix}")
    assert amount(stored) == amount(f"{number}{suffix}")
    assert canonical(stored) == stored


def test_the_job_that_ran_again_is_rendered_as_it_is_stored():
    spec = documents(RUNS_AGAIN)["kubernetes/rayjob-etl.yaml"]["spec"]
    ray = container(spec["rayClusterSpec"]["workerGroupSpecs"][0])
    assert "shutdownAfterJobFinishes" not in spec
    assert ray["resources"]["limits"] == {"cpu": "500m", "memory": "1536Mi"}
    assert {"name": "SUFFIX"} in ray["env"]


def test_a_zero_with_a_meaning_stays():
    pod = {
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"runAsUser": 0},
        "nodeSelector": {"gpu": "", "size": "0.5"},
        "volumes": [{"emptyDir": {}}, {"ephemeral": {"storageClassName": ""}}],
        "containers": [{"args": [""], "httpHeaders": [{"name": "a", "value": ""}]}],
    }
    manifest = {"spec": {"rayStartParams": {}, "minReplicas": 0, "template": {"spec": pod}}}
    assert like_kuberay(manifest) == manifest


def test_an_output_is_respelt_once_it_is_known():
    size = Unknown("size")
    late = like_kuberay({"spec": {"limits": {"cpu": placeholder(size)}}})
    assert fill(late, {size: "0.5"}) == {"spec": {"limits": {"cpu": "500m"}}}


def written(settings, changes=()):
    kubernetes = spec_of(changed(settings, dict(changes))).kubernetes
    ((_, name, spec),) = kubernetes.workloads()
    return workload_manifest(name, spec, kubernetes.platform)


@pytest.mark.parametrize("stored", [dict, updates.as_deployed], ids=["as typed", "respelt"])
def test_only_an_unchanged_value_is_ignored(stored):
    live = stored(written(RUNS_AGAIN))
    ignored = set(updates.equivalent_paths(written(RUNS_AGAIN), live))
    cpus = {f"{GROUP}.resources.{kind}.cpu" for kind in ("limits", "requests")}
    assert ignored >= {"spec.shutdownAfterJobFinishes", f"{GROUP}.resources.limits.memory", *cpus}

    edited = written(RUNS_AGAIN, {"kubernetes.jobs.etl.workers.small.cpu": 0.25})
    assert set(updates.equivalent_paths(edited, live)) == ignored - cpus
    at_once = {"clean_up": True, "keep_failed_head_minutes": 0}
    cleaning = stored(written(RUNS_AGAIN, {"kubernetes.jobs.etl": at_once}))
    assert "spec.shutdownAfterJobFinishes" not in updates.equivalent_paths(live, cleaning)


def test_only_another_kind_of_load_balancer_replaces_a_service():
    service = {"serve_config": {"applications": [{"import_path": "a:b"}]}, "expose": "internal"}
    settings = {"ray_version": "2.61.0", "kubernetes": {"services": {"s": service}}}
    annotated = {"serveService": {"metadata": {"annotations": {CERTIFICATE: "arn"}}}}
    plain = written(settings)
    secured = written(settings, {"kubernetes.services.s.manifest.spec": annotated})
    public = written(
        settings, {"kubernetes.services.s.expose": "public", "allow_public": ["serve"]}
    )
    assert not updates.replaces_workload(updates.as_deployed(plain), updates.as_deployed(secured))
    assert updates.replaces_workload(updates.as_deployed(plain), updates.as_deployed(public))

    # Release 0.1.0 put every annotation into the mark.
    assert CERTIFICATE in dig(secured, "metadata", "annotations", updates.UNWATCHED)
    mark = f'metadata.annotations["{updates.UNWATCHED}"]'
    assert updates.equivalent_paths(plain, live=secured) == [mark]
    assert updates.equivalent_paths(public, live=secured) == []
