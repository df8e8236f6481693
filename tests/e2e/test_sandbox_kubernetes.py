"""The Kubernetes stand-in, driven by the real Pulumi CLI."""

from typing import Any

import pytest

from sandbox import Sandbox
from sandbox.kubernetes import ApiError, charts
from sandbox.stack import PulumiError

pytestmark = [pytest.mark.slow, pytest.mark.sandbox(aws=False)]

CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "rayclusters.ray.io")
CLUSTER = ("ray.io/v1", "RayCluster", "ray", "team")

PROGRAM = """
import os, pathlib
import pulumi
import pulumi_kubernetes as k8s
from pulumi import ResourceOptions as Options

config = pulumi.Config()
kubeconfig = pulumi.Output.secret(pathlib.Path(os.environ["KUBECONFIG"]).read_text())
provider = k8s.Provider("main", kubeconfig=kubeconfig)
upserter = k8s.Provider("crds", context="sandbox", upsert_existing_objects=True)
namespace = k8s.core.v1.Namespace("team", metadata={"name": "team"})

def keep_crds(args):
    if args.type_.endswith(":CustomResourceDefinition"):
        options = Options.merge(args.opts, Options(retain_on_delete=True, provider=upserter))
        return pulumi.ResourceTransformResult(args.props, options)

chart = k8s.helm.v4.Chart(
    "operator",
    chart="kuberay-operator",
    version="1.5.2",
    namespace="team",
    values={config.get("value") or "nameOverride": "operator"},
    opts=Options(provider=provider, depends_on=[namespace], transforms=[keep_crds]),
)
template = {"spec": {"containers": [{"name": "ray", "image": config.get("image") or "ray"}]}}
workers = {
    "groupName": "workers",
    "minReplicas": 0,
    "maxReplicas": 9,
    "rayStartParams": {"port": config.get("port") or "1"},
    "template": template,
}
own = {"pulumi.com/patchForce": "true", "pulumi.com/skipAwait": config.get("skip") or "true"}
cluster = k8s.apiextensions.CustomResource(
    "ray",
    api_version="ray.io/v1",
    kind="RayCluster",
    metadata={"name": "ray", "namespace": "team", "annotations": own},
    spec={"headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]},
    opts=Options(
        provider=provider,
        depends_on=[chart],
        replace_on_changes=["spec.workerGroupSpecs[*].rayStartParams"],
        delete_before_replace=True,
        custom_timeouts=pulumi.CustomTimeouts(update="1s"),
    ),
)
wait = {
    "pulumi.com/waitFor": "condition=RayClusterProvisioned",
    "example.com/uid": cluster.metadata.apply(lambda metadata: metadata.get("uid", "")),
}
k8s.apiextensions.CustomResourcePatch(
    "ready",
    api_version="ray.io/v1",
    kind="RayCluster",
    metadata={"name": "ray", "namespace": "team", "annotations": wait},
    opts=Options(
        provider=provider,
        retain_on_delete=True,
        custom_timeouts=pulumi.CustomTimeouts(update="3s"),
    ),
)
"""


def test_life_of_a_cluster(sandbox: Sandbox) -> None:
    server, stack = sandbox.kubernetes, sandbox.stack("life", program=PROGRAM)

    def cluster() -> Any:
        return server.get(*CLUSTER)

    assert any("RayCluster::ray" in step["urn"] for step in stack.changes())
    assert server.get(*CRD) is None

    stack.up()
    first = cluster()
    assert first["status"]["state"] == "ready"

    scale = {"op": "add", "path": "/spec/workerGroupSpecs/0/replicas", "value": 4}
    server.patch(*CLUSTER, body=[scale], manager="autoscaler")
    assert stack.changes("--refresh") == []

    # The status now lags for good, and the patch's waitFor is on the live object.
    stack.configure({"image": "newer", "skip": "false"})
    with pytest.raises(PulumiError, match="timed out waiting"):
        stack.up()
    stack.configure({"image": "newer"})
    stack.up()
    assert cluster()["metadata"]["uid"] == first["metadata"]["uid"]
    assert not cluster()["spec"]["workerGroupSpecs"][0].get("replicas")

    stack.configure({"image": "newer", "port": "2"})
    with server.statuses_paused(), pytest.raises(PulumiError, match="RayClusterProvisioned"):
        stack.up()
    assert cluster()["metadata"]["uid"] != first["metadata"]["uid"]
    stack.up()

    stack.destroy()
    assert server.get("v1", "Namespace", "team") is None
    assert server.get(*CRD) is not None


@pytest.mark.usefixtures("upstream")
def test_a_misspelt_chart_value_fails_the_preview(sandbox: Sandbox) -> None:
    stack = sandbox.stack("typo", {"value": "nameOveride"}, PROGRAM)
    with pytest.raises(PulumiError, match="has no value nameOveride"):
        stack.preview()


def test_an_unknown_field_is_refused(sandbox: Sandbox) -> None:
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "typo"}}
    with pytest.raises(ApiError, match='unknown field "secretz"'):
        sandbox.kubernetes.create(account | {"secretz": []})


def test_a_job_is_deleted_with_no_garbage_collector(sandbox: Sandbox) -> None:
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "any"}]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}}
    sandbox.kubernetes.create(job | {"spec": {"template": {"spec": pod}}})
    sandbox.kubernetes.delete("batch/v1", "Job", "once")
    assert sandbox.kubernetes.get("batch/v1", "Job", "once") is None


def test_schemaless_crds(sandbox: Sandbox, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(charts, "UPSTREAM", None)
    server = sandbox.kubernetes
    server.install_crds("volcano", "1.15.1")
    server.install_schemaless_crd("monitoring.coreos.com/v1", "PodMonitor")
    kinds = {"Queue": "scheduling.volcano.sh/v1beta1", "PodMonitor": "monitoring.coreos.com/v1"}
    for kind, api_version in kinds.items():
        obj = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "any"}}
        assert server.apply(obj | {"spec": {"anything": 1}})["spec"] == {"anything": 1}
