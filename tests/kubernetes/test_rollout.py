"""What a workload's update says, and what it does when the cluster does not answer."""

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.kubernetes.workloads.rollout import Rollout
from tests.mocks import Declared, declare

RAY = {"ray_version": "2.61.0"}
JOB = {"entrypoint": "true"}
SERVICE = {"serve_config": {"applications": [{"import_path": "a:app"}]}, "expose": "internal"}


@pytest.mark.parametrize("preview", [True, False])
@pytest.mark.parametrize(
    ("kind", "settings", "unread"),
    [
        ("RayCluster", {"head": {"cpu": 0.5}}, "rayclusters/a"),
        ("RayCluster", {"suspended": True}, "podgroups"),
        ("RayJob", JOB, "rayjobs/a"),
        ("RayJob", JOB, "configmaps/a-run"),
        ("RayService", SERVICE, "rayclusters"),
        ("RayService", SERVICE, "services/a-serve-svc"),
    ],
)
def test_a_failed_read_stops_with_its_cause(kind, settings, unread, preview):
    def program():
        getattr(pulumi_ray, kind)("a", **RAY, **settings)

    declared = Declared()
    if kind == "RayService":
        declared.cluster.add(declare(program).one(kind).inputs)
    declared.cluster.failing[unread] = 500
    with pytest.raises(pulumi.RunError, match=r"a: Cannot tell .*made to fail"):
        declare(program, preview=preview, declared=declared)


def test_applications_that_cannot_be_read_fail_the_update(monkeypatch):
    declared, begin = Declared(), Rollout.begin

    async def begin_then_fail(rollout):
        await begin(rollout)
        declared.cluster.failing["rayservices/a"] = 500

    monkeypatch.setattr(Rollout, "begin", begin_then_fail)
    with pytest.raises(pulumi.RunError, match="whether the service's applications are running"):
        declare(lambda: pulumi_ray.RayService("a", **RAY, **SERVICE).object_name, declared=declared)


def test_a_cause_quotes_no_secret():
    def program():
        env = {"KEY": pulumi.Output.secret("hush")}
        return pulumi_ray.RayService("a", **RAY, **SERVICE, env=env).object_name

    declared = Declared()
    failed = {"status": "DEPLOY_FAILED", "message": "cannot use hush"}
    status = {"activeServiceStatus": {"applicationStatuses": {"a": failed}}}
    declared.cluster.add(declare(program).one("RayService").inputs | {"status": status})
    with pytest.raises(pulumi.RunError, match=r"cannot use \[secret\]"):
        declare(program, declared=declared)


def test_a_removed_domain_leaves_no_certificate_on_the_load_balancer():
    certificate = "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"
    annotations = {"pulumi-ray/domain": "a.example.com", certificate: "arn"}
    metadata = {"name": "a-serve-svc", "namespace": "default", "annotations": annotations}
    declared = Declared()
    declared.cluster.add({"apiVersion": "v1", "kind": "Service", "metadata": metadata})
    declare(lambda: pulumi_ray.RayService("a", **RAY, **SERVICE).serve_url, declared=declared)
    assert declared.one("ServicePatch").inputs["metadata"]["annotations"][certificate] == ""
    assert declared.cluster.writes == []
