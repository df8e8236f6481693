"""What real KubeRay and Volcano do to a stack, as the stand-ins have learnt it.

The tests share one stack. tests/conformance has the same against the real programs.
"""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from sandbox.processes import wait_until
from tests.e2e.editable import EditableStack
from tests.support import DATA, changed, piped, settings_of, spec_of

# The CRDs' schemas would only make it slower.
pytestmark = [pytest.mark.slow, pytest.mark.sandbox(aws=False, upstream=False)]

QUEUE = ("scheduling.volcano.sh/v1beta1", "Queue")
SERVICE = ("ray.io/v1", "RayService", "s", "team")
CERTIFICATE = "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"
APPLICATIONS = {"applications": [{"name": "app", "import_path": "main:app"}]}
RAW = {"spec": {"hostNetwork": False, "tolerations": [], "nodeSelector": {}, "subdomain": ""}}
SETTINGS = changed(
    settings_of(DATA / "inputs/stack-job-runs-again.yaml"),
    {
        "kubernetes.namespace": "team",
        "kubernetes.operator.version": "1.5.2",
        "kubernetes.volcano.policy": "capacity",
        "kubernetes.queues.top": {"deserved": {"cpu": 4, "memory": "4Gi"}},
        "kubernetes.jobs.etl.pod_template": RAW,
        "kubernetes.clusters.c": {"head": {"cpu": 1.5}, "redis": {"address": "redis:6379"}},
        "kubernetes.services.s": {"serve_config": APPLICATIONS, "expose": "internal"},
    },
)


@pytest.fixture(scope="module")
def edited(sandbox):
    edited = EditableStack(sandbox.stack("life", {}), SETTINGS)
    edited.stack.up("--parallel", "2")  # the charts' waits must leave a slot for the rest
    return edited


def test_volcanos_critical_pods_have_the_quota_that_gke_demands(server, edited):
    (quota,) = server.list("v1", "ResourceQuota", "volcano-system")
    (scope,) = quota["spec"]["scopeSelector"]["matchExpressions"]
    assert "system-cluster-critical" in scope["values"]


def test_volcanos_webhook_is_written_once_more_after_its_pod_is_ready(sandbox, edited):
    order = [step["urn"].rpartition("$")[2] for step in sandbox.journal()]
    (pod,) = [
        i for i, urn in enumerate(order) if "Patch::" in urn and "admission" in urn.split("::")[1]
    ]
    (webhook,) = [i for i, urn in enumerate(order) if "WebhookConfigurationPatch::" in urn]
    (queue,) = [i for i, urn in enumerate(order) if "Queue::" in urn]
    assert pod < webhook < queue


def test_what_kuberay_writes_back_shows_no_changes(edited):
    assert edited.stack.changes("--refresh") == []
    assert edited.stack.changes() == []


@pytest.mark.parametrize("state", ["typed", "respelt"])
def test_the_first_releases_unnormalized_state_shows_no_changes(edited, state):
    """Its state has a job as typed if Pulumi did not wait for it, and otherwise respelt."""
    spec = spec_of(SETTINGS).kubernetes
    typed = workload_manifest("etl", spec.jobs["etl"], spec.platform)["spec"]
    today = edited.stack.state("--show-secrets")
    before = json.loads(json.dumps(today))
    (job,) = [resource for resource in before if resource["type"].endswith("v1:RayJob")]
    job["inputs"]["spec"] = typed
    job["outputs"] |= {"spec": typed} if state == "typed" else {}
    edited.stack.restore(before)
    try:
        assert edited.stack.changes() == []
        steps = edited.edit({"jobs.etl.workers.small.cpu": 0.25}).changes()
        assert [step["urn"] for step in steps if step["op"] == "replace"] == [job["urn"]]
    finally:
        edited.edit({"jobs.etl.workers.small.cpu": 0.5}).restore(today)


@pytest.mark.step
def test_a_tree_of_queues_accepts_any_valid_edit(server, edited):
    def share(cpu, memory):
        return {"deserved": {"cpu": cpu, "memory": f"{memory}Gi"}}

    below = {"parent": "middle"}
    new = {
        "middle": share(4, 2) | {"parent": "top"},
        "a": share(3, 1) | below,
        "b": share(1, 1) | below,
    }
    mixed = {"top": share(3, 8), "middle": share(3, 8), "a": share(1, 4), "b": share(2, 4)}
    for queues in (new, mixed):
        edited.edit({"queues": queues}).run("up", "--yes")  # with its preview
    assert {name: server.get(*QUEUE, name)["spec"]["deserved"] for name in "ab"} == {
        "a": {"cpu": "1", "memory": "4Gi"},
        "b": {"cpu": "2", "memory": "4Gi"},
    }


def test_kuberay_can_overwrite_a_load_balancer_that_was_given_a_class(server, edited):
    balancer = server.get("v1", "Service", "s-serve-svc", "team")
    wanted = server.get(*SERVICE)["spec"]["serveService"]["spec"]
    kept = {key: balancer["spec"][key] for key in ("clusterIP", "ports")}
    assert server.replace(balancer | {"spec": kept | wanted}, dry_run=True)["spec"][
        "loadBalancerClass"
    ]


def test_a_certificate_reaches_the_load_balancer_in_place(server, edited):
    uid = server.get(*SERVICE)["metadata"]["uid"]
    metadata = {"annotations": {CERTIFICATE: "arn"}}
    edited.edit({"services.s.manifest.spec.serveService.metadata": metadata}).up()
    balancer = server.get("v1", "Service", "s-serve-svc", "team")
    assert balancer["metadata"]["annotations"][CERTIFICATE] == "arn"
    assert server.get(*SERVICE)["metadata"]["uid"] == uid


def report(server, **status):
    server.patch(*SERVICE, body={"status": {"activeServiceStatus": status}}, subresource="status")


@pytest.mark.step
def test_an_application_that_fails_after_the_edit_was_observed_fails_up(server, edited):
    report(server, applicationStatuses={"app": {"status": "RUNNING"}})
    stack = edited.edit(
        {"services.s.serve_config.applications": [{"name": "app", "import_path": "x:y"}]}
    )
    with ThreadPoolExecutor() as pool:
        up = pool.submit(stack.run, "up", "--yes", "--skip-preview", check=False)
        wait_until(lambda: "x:y" in server.get(*SERVICE)["spec"]["serveConfigV2"], "the edit")
        time.sleep(3)
        report(server, applicationStatuses={"app": {"status": "DEPLOY_FAILED", "message": "No x"}})
    assert up.result().returncode
    assert "the Serve application app is DEPLOY_FAILED. No x" in up.result().stdout
    assert "Traceback" not in up.result().stdout
    report(server, applicationStatuses={"app": {"status": "RUNNING"}})


@pytest.mark.step
def test_a_services_edit_waits_until_the_new_operator_has_adopted_its_cluster(server, edited):
    def adopted_by(version):
        annotations = {"ray.io/kuberay-version": version}
        metadata = {"name": "s-1", "namespace": "team", "annotations": annotations}
        server.apply(
            {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": {}}
        )

    def is_applied():
        return "EDITED" in str(server.get(*SERVICE)["spec"])

    adopted_by("v1.5.2")
    report(server, rayClusterName="s-1")
    stack = edited.edit({"operator.version": "1.6.0", "services.s.env.EDITED": "1"})
    with ThreadPoolExecutor() as pool:
        up = pool.submit(stack.up)
        wait_until(lambda: ":1.6.0" in str(server.list("apps/v1", "Deployment")), "the operator")
        with pytest.raises(TimeoutError):
            wait_until(is_applied, "the edit", timeout=8)
        adopted_by("v1.6.0")
        assert "has yet to adopt" in up.result()
    assert is_applied()


@pytest.mark.step
def test_a_workload_moves_to_another_section(server, edited):
    stack = edited.edit({"clusters": None, "jobs.c.entrypoint": "true"})
    report = piped("diff", stack.preview("--json")).out
    assert "**Deleted:** RayCluster `team/c`, and what runs on it. RayJob" in report
    stack.up()
    assert server.get("ray.io/v1", "RayCluster", "c", "team") is None
    policy = server.get("networking.k8s.io/v1", "NetworkPolicy", "c-head", "team")
    assert policy["spec"]["podSelector"]["matchLabels"]["pulumi-ray/workload"] == "job.c"


def test_an_old_pulumi_warns_that_naming_the_context_replaces_everything(edited):
    preview = edited.edit({"context": "sandbox"}).preview()
    assert "Upgrade Pulumi, or set kubernetes:context" in preview
    edited.edit({"context": None})


def test_a_timeout_names_its_cause(server, edited):
    labels = {"pulumi-ray/workload": "job.late"}
    pod = {"containers": [{"name": "ray", "image": "none"}]}
    metadata = {"name": "late", "namespace": "team", "labels": labels}
    server.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod})
    stack = edited.edit({"jobs.late": {"entrypoint": "true", "ready_timeout_minutes": 1}})
    with server.statuses_paused():
        output = stack.run("up", "--yes", "--skip-preview", check=False).stdout
    progress, _, summary = output.partition("Diagnostics:")
    assert "Waiting: pod late has no node" in progress
    assert "Still waiting: pod late has no node" in summary
    assert "timed out" in summary
    edited.edit({"jobs.late": None})


@pytest.mark.step
def test_what_is_handed_over_survives_a_destroy(server, edited):
    def platform():
        kinds = [("apps/v1", "Deployment"), ("v1", "ResourceQuota"), QUEUE]
        return {obj["metadata"]["uid"] for kind in kinds for obj in server.list(*kind)}

    theirs = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "x", "namespace": "team"}}
    server.create(theirs)
    before = platform()
    owned = ["operator", "volcano", *(f"queues.{name}" for name in ("top", "middle", "a", "b"))]
    stack = edited.edit({f"{key}.existing": True for key in owned} | {"create_namespaces": False})
    report = piped("diff", stack.preview("--json")).out
    assert not re.search(r"\b(ConfigMap|Deployment|Queue|Namespace)", report)
    stack.up()
    assert [step for step in stack.changes() if step["oldState"].get("custom")] == []
    stack.destroy()  # it would stall on a service that was deleted in the foreground
    assert platform() == before
    assert server.get("v1", "Secret", "x", "team")
    assert server.get(*SERVICE) is None


MANY = """
import os, pathlib, pulumi, pulumi_kubernetes, pulumi_ray

image = pulumi.Output.from_input("example/ray:1")
for number in range(10):
    pulumi_ray.RayJob(f"j{number}", ray_version="2.61.0", entrypoint="true", image=image)

# The jobs' cluster, reached through another text of its kubeconfig.
kubeconfig = pathlib.Path(os.environ["SANDBOX_KUBECONFIG"]).read_text() + "\\n"
plain = pulumi_kubernetes.Provider("plain", kubeconfig=kubeconfig, enable_server_side_apply=False)
pulumi_ray.KubeRayOperator(
    "plain", namespace="plain", values={"fullnameOverride": "plain"},
    opts=pulumi.ResourceOptions(providers=[plain]),
)
"""


@pytest.mark.step
def test_more_workloads_than_threads_and_a_provider_without_server_side_apply(sandbox, edited):
    """Pulumi has four threads a slot, and a workload holds one while it reads the cluster."""
    sandbox.kubernetes.delete("apps/v1", "Deployment", "kuberay-operator", "kuberay-system")
    stack = sandbox.stack("many", program=MANY)
    created = [step["urn"].rpartition("$")[2] for step in stack.changes("--parallel", "2")]
    assert sum("v1:RayJob::" in urn for urn in created) == 10
    assert "kubernetes:core/v1:Namespace::plain-plain" in created
    assert not any("Patch::" in urn for urn in created)
