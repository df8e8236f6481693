"""The real API server validates the manifests, and the pods that KubeRay would make of them."""

import pytest

from sandbox.kubernetes import ApiError, api_server
from tests.e2e.conftest import skip_if_unavailable
from tests.e2e.kuberay import Operator
from tests.support import DATA, changed, documents, example, settings_of

WORKLOADS = ("RayCluster", "RayJob", "RayService")
NAMESPACES = ("ray", "vision")
HOST_NETWORK = "kubernetes.clusters.notebooks.host_network"


@pytest.fixture(scope="module", params=[pytest.param("1.5.2", marks=pytest.mark.slow), "1.7.0"])
def cluster(request, upstream, tmp_path_factory):
    with skip_if_unavailable(), api_server(tmp_path_factory.mktemp("api") / "server") as server:
        server.install_crds("kuberay-operator", request.param)
        server.install_crds("volcano", "1.15.1")
        for name in NAMESPACES:
            labels = {"pod-security.kubernetes.io/enforce": "restricted"}
            metadata = {"name": name, "labels": labels}
            server.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        yield server, request.param


def kubernetes_only(version):
    # Before 1.7 the autoscaler cannot be told of another GCS port.
    gcs = {} if version == "1.7.0" else {"ports.gcs": 6379}
    return {"kubernetes.operator.version": version, "ec2": None, **gcs}


def complete(version, changes=()):
    settings = settings_of(DATA / "Pulumi.complete.yaml")
    no_aws = {"network": None, "allow.dashboard": ["10.8.0.0/16"]}
    return documents(changed(settings, kubernetes_only(version) | no_aws | dict(changes))).values()


def pods_of(manifests):
    pods = [
        pod
        for manifest in manifests
        if manifest["kind"] in WORKLOADS
        for pod in Operator(manifest).pods()
    ]
    return {pod["metadata"]["name"]: pod for pod in pods}


def dry_run_pod(server, pod):
    name, namespace = pod["spec"].get("serviceAccountName", "default"), pod["metadata"]["namespace"]
    metadata = {"name": name, "namespace": namespace}
    server.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    return server.create(pod, dry_run=True)


def test_the_api_server_accepts_the_manifests(cluster):
    server, version = cluster
    files = documents(example(kubernetes_only(version)))
    for manifest in files.values():
        assert server.apply(manifest, dry_run=True)["kind"] == manifest["kind"]
    manifest = files["kubernetes/rayjob-nightly.yaml"]
    manifest["spec"]["rayClusterSpec"]["headGroupSpec"]["replica"] = 1
    with pytest.raises(ApiError):
        server.apply(manifest, dry_run=True)


def test_every_kind_passes_strict_validation(cluster):
    server, version = cluster
    accepted = set()
    for manifest in complete(version):
        accepted.add(server.apply(manifest, dry_run=True)["kind"])
        with pytest.raises(ApiError, match="misspelt"):
            server.apply(changed(manifest, {"spec.misspelt": 1}), dry_run=True)
    assert accepted >= {*WORKLOADS, "Queue", "NetworkPolicy"}


def test_a_restricted_namespace_allows_every_pod(cluster):
    server, version = cluster
    allowed = {}
    for name, pod in pods_of(complete(version, {HOST_NETWORK: False})).items():
        spec = dry_run_pod(server, pod)["spec"]
        allowed[name] = [c["name"] for c in spec.get("initContainers", []) + spec["containers"]]
    assert allowed == {
        "notebooks-headgroup": ["ray", "autoscaler"],
        "notebooks-gpu": ["wait-gcs-ready", "ray"],
        "reindex-headgroup": ["ray"],
        "reindex-cpu": ["wait-gcs-ready", "ray"],
        "reindex-submitter": ["submitter"],
        "ranker-headgroup": ["ray", "autoscaler"],
        "ranker-cpu": ["wait-gcs-ready", "ray"],
    }


@pytest.mark.parametrize("name", ["notebooks-headgroup", "notebooks-gpu"])
def test_a_restricted_namespace_refuses_the_hosts_network(cluster, name):
    server, version = cluster
    with pytest.raises(ApiError, match=r"violates PodSecurity.*hostNetwork=true"):
        dry_run_pod(server, pods_of(complete(version))[name])


def test_the_sidecar_needs_the_security_context_that_is_rendered_for_it(cluster):
    server, version = cluster
    manifests = complete(version, {HOST_NETWORK: False})
    (manifest,) = [manifest for manifest in manifests if manifest["kind"] == "RayCluster"]
    del manifest["spec"]["autoscalerOptions"]["securityContext"]
    with pytest.raises(ApiError, match=r'violates PodSecurity.*container "autoscaler"'):
        dry_run_pod(server, Operator(manifest).head())
