"""stacks/Pulumi.eks.yaml, from an empty account to an empty account."""

import json
import subprocess

import pytest

from sandbox.iam import role_policies
from sandbox.iam.evaluator import allows, trusts
from sandbox.iam.requests import Request
from sandbox.kubectl import Kubectl, KubectlError
from sandbox.kubernetes.auto_mode import NODE_POOL
from sandbox.kubernetes.client import ApiError
from tests.e2e.steps import assert_before, types
from tests.support import ROOT, changed, config, piped, settings_of

pytestmark = pytest.mark.slow

ACCOUNT = "123456789012"
SETTINGS = settings_of(ROOT / "stacks/Pulumi.eks.yaml")
RANKER = "kubernetes.services.ranker"
CERTIFICATE = "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"


def role(sandbox, name):
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": ACCOUNT}}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    return sandbox.aws("iam").create_role(RoleName=name, AssumeRolePolicyDocument=policy)["Role"][
        "Arn"
    ]


@pytest.fixture(scope="module")
def zone(sandbox):
    response = sandbox.aws("route53").create_hosted_zone(Name="example.com", CallerReference="1")
    return response["HostedZone"]["Id"]


@pytest.fixture(scope="module")
def stack(sandbox, zone):
    role(sandbox, "platform")
    stack = sandbox.stack("eks")
    stack.env["KUBECONFIG"] = "/dev/null"  # only the cluster's own kubeconfig may lead there
    return stack


@pytest.fixture(scope="module")
def outputs(stack):
    stack.up()
    return stack.outputs()["kubernetes"]


def edited(stack, changes):
    stack.configure(config(changed(SETTINGS, changes)))
    return stack


def records(sandbox, zone, kind):
    response = sandbox.aws("route53").list_resource_record_sets(HostedZoneId=zone)
    return {
        record["Name"]: record
        for record in response["ResourceRecordSets"]
        if record["Type"] == kind
    }


def balancer(sandbox):
    return sandbox.kubernetes.get("v1", "Service", "ranker-serve-svc", "ray")


def test_the_first_preview_shows_the_queues_and_workloads(stack):
    planned = types(stack.changes())
    assert planned.count("kubernetes:scheduling.volcano.sh/v1beta1:Queue") == 2
    assert planned.count("kubernetes:karpenter.sh/v1:NodePool") == 5
    assert {"kubernetes:ray.io/v1:RayCluster", "kubernetes:ray.io/v1:RayService"} < {*planned}


def test_one_up_creates_the_cluster_in_private_subnets(sandbox, stack, outputs):
    name, eks = outputs["eks"]["cluster_name"], sandbox.aws("eks")
    cluster = eks.describe_cluster(name=name)["cluster"]
    vpc = cluster["resourcesVpcConfig"]
    assert {*vpc["subnetIds"]} == {*stack.outputs()["network"]["private_subnet_ids"]}
    assert (vpc["endpointPrivateAccess"], vpc["publicAccessCidrs"]) == (True, ["203.0.113.0/24"])
    assert "audit" in cluster["logging"]["clusterLogging"][0]["types"]
    entries = eks.list_access_entries(clusterName=name)["accessEntries"]
    assert {f"arn:aws:iam::{ACCOUNT}:{name}" for name in ("user/moto", "role/platform")} < {
        *entries
    }
    enforcing = sandbox.kubernetes.get("v1", "ConfigMap", "amazon-vpc-cni", "kube-system")
    assert enforcing["data"] == {"enable-network-policy-controller": "true"}


def test_a_second_preview_shows_no_changes(stack, outputs):
    assert stack.changes() == []
    assert stack.changes("--refresh") == []


def test_the_pools_follow_the_workloads(sandbox, outputs):
    pools = sandbox.kubernetes.list(*NODE_POOL)
    assert {pool["metadata"]["name"]: pool["spec"]["limits"] for pool in pools} == {
        "ray-heads": {"cpu": "44"},
        "ray-cpu": {"cpu": "0"},
        "ray-cpu-spot": {"cpu": "0"},
        "ray-gpu": {"nvidia.com/gpu": "0"},
        "ray-gpu-spot": {"nvidia.com/gpu": "6"},
    }


def test_the_pools_are_validated_by_karpenters_own_schema(upstream, sandbox, outputs):
    never = {"spec": {"disruption": {"consolidationPolicy": "Never"}}}
    with pytest.raises(ApiError, match="consolidationPolicy"):
        sandbox.kubernetes.patch(*NODE_POOL, "ray-heads", body=never)


def test_the_command_sets_up_kubectl_for_a_colleague_but_not_for_another_role(
    sandbox, outputs, tmp_path
):
    def namespaces_as(arn):
        session = sandbox.aws("sts").assume_role(RoleArn=arn, RoleSessionName="me")["Credentials"]
        env = sandbox.env | {
            "KUBECONFIG": str(tmp_path / "config"),
            "AWS_ACCESS_KEY_ID": session["AccessKeyId"],
        }
        subprocess.run(outputs["eks"]["kubeconfig_command"], shell=True, env=env, check=True)
        return Kubectl(context, env)("get", "namespaces")

    context = outputs["eks"]["cluster_name"]
    assert f"--context {context} " in outputs["clusters"]["notebooks"]["dashboard_command"]
    assert "volcano-system" in namespaces_as(f"arn:aws:iam::{ACCOUNT}:role/platform")
    with pytest.raises(KubectlError, match="logged in"):
        namespaces_as(role(sandbox, "stranger"))


def test_the_pods_role_reads_its_folder_and_is_theirs_alone(sandbox, outputs):
    name, arn = outputs["eks"]["cluster_name"], outputs["clusters"]["notebooks"]["role_arn"]
    (link,) = sandbox.aws("eks").list_pod_identity_associations(clusterName=name)["associations"]
    spec = sandbox.kubernetes.get("ray.io/v1", "RayCluster", "notebooks", "ray")["spec"]
    groups = (spec["headGroupSpec"], *spec["workerGroupSpecs"])
    (account,) = {group["template"]["spec"]["serviceAccountName"] for group in groups}
    assert (link["namespace"], link["serviceAccount"]) == ("ray", account)
    assert sandbox.kubernetes.get("v1", "ServiceAccount", account, "ray")

    iam = sandbox.aws("iam")

    def may(action, key):
        request = Request(action, f"arn:aws:s3:::example-data/{key}", {})
        return allows(role_policies(iam, arn), ACCOUNT, request)

    assert may("s3:GetObject", "train/a")
    assert not may("s3:GetObject", "trainer/a")
    assert not may("s3:PutObject", "train/a")

    def is_let_in(**differing):
        tags = {
            "eks-cluster-arn": sandbox.aws("eks").describe_cluster(name=name)["cluster"]["arn"],
            "kubernetes-namespace": "ray",
            "kubernetes-service-account": account,
        } | {key.replace("_", "-"): value for key, value in differing.items()}
        context = {f"aws:RequestTag/{key}": value for key, value in tags.items()}
        trust = iam.get_role(RoleName=arn.rpartition("/")[2])["Role"]["AssumeRolePolicyDocument"]
        return all(
            trusts(trust, "pods.eks.amazonaws.com", ACCOUNT, Request(action, arn, context))
            for action in ("sts:AssumeRole", "sts:TagSession")
        )

    assert is_let_in()
    assert not is_let_in(kubernetes_service_account="default")
    assert not is_let_in(kubernetes_namespace="other")
    assert not is_let_in(eks_cluster_arn=f"arn:aws:eks:eu-west-1:{ACCOUNT}:cluster/other")


def test_the_clusters_roles_are_trusted_and_launch_tagged_nodes_for_it_alone(sandbox, outputs):
    iam, name = sandbox.aws("iam"), outputs["eks"]["cluster_name"]
    roles = {role["RoleName"].rpartition("-")[0]: role for role in iam.list_roles()["Roles"]}
    for key, service, other in (("ray-cluster", "eks", "ec2"), ("ray-nodes", "ec2", "eks")):
        trust, request = (
            roles[key]["AssumeRolePolicyDocument"],
            Request("sts:AssumeRole", roles[key]["Arn"], {}),
        )
        assert trusts(trust, f"{service}.amazonaws.com", ACCOUNT, request)
        assert not trusts(trust, f"{other}.amazonaws.com", ACCOUNT, request)

    def launches(policies, cluster):
        tags = {
            "eks:eks-cluster-name": cluster,
            "eks:kubernetes-node-class-name": "ray",
            "eks:kubernetes-node-pool-name": "ray-gpu",
            "team": "ml",
        }
        context = {f"aws:RequestTag/{key}": value for key, value in tags.items()}
        context |= {"aws:TagKeys": list(tags), "aws:PrincipalTag/eks:eks-cluster-name": name}
        instance = f"arn:aws:ec2:eu-west-1:{ACCOUNT}:instance/*"
        return allows(policies, ACCOUNT, Request("ec2:RunInstances", instance, context))

    managed = "arn:aws:iam::aws:policy/AmazonEKSComputePolicy"
    version = iam.get_policy(PolicyArn=managed)["Policy"]["DefaultVersionId"]
    theirs = iam.get_policy_version(PolicyArn=managed, VersionId=version)["PolicyVersion"]
    ours = role_policies(iam, roles["ray-cluster"]["Arn"])
    assert not launches([theirs["Document"]], name)
    assert launches(ours, name)
    assert not launches(ours, "other")


def test_the_service_answers_at_its_domain(sandbox, zone, outputs):
    assert outputs["services"]["ranker"]["serve_url"] == "https://ranker.example.com"
    service = balancer(sandbox)
    assert [(port["port"], port["targetPort"]) for port in service["spec"]["ports"]] == [
        (443, 8000)
    ]
    arn = service["metadata"]["annotations"][CERTIFICATE]
    certificate = sandbox.aws("acm").describe_certificate(CertificateArn=arn)["Certificate"]
    assert (certificate["DomainName"], certificate["Status"]) == ("ranker.example.com", "ISSUED")
    target = records(sandbox, zone, "A")["ranker.example.com."]["AliasTarget"]["DNSName"]
    assert target.rstrip(".") == service["status"]["loadBalancer"]["ingress"][0]["hostname"]


@pytest.mark.step
def test_edits_to_the_cluster_and_the_domain_lose_nothing(sandbox, zone, stack, outputs):
    uid = sandbox.kubernetes.get("ray.io/v1", "RayService", "ranker", "ray")["metadata"]["uid"]
    edited(
        stack,
        {
            "network.zones": 3,
            "kubernetes.eks.version": "1.35",
            "kubernetes.eks.api_access": ["198.51.100.0/24", "10.8.0.0/16"],
            "kubernetes.eks.admins": [role(sandbox, "oncall"), f"arn:aws:iam::{ACCOUNT}:user/moto"],
            "kubernetes.eks.tags.team": "ml",
            f"{RANKER}.domain.name": "rank.example.com",
        },
    )
    steps = stack.changes()
    assert types(steps, "replace") == []
    assert [kind for kind in types(steps, "delete") if not kind.startswith("aws:")] == []
    stack.up()
    assert stack.changes() == []
    assert (
        stack.outputs()["kubernetes"]["services"]["ranker"]["serve_url"]
        == "https://rank.example.com"
    )
    assert list(records(sandbox, zone, "A")) == ["rank.example.com."]
    (certificate,) = sandbox.aws("acm").list_certificates()["CertificateSummaryList"]
    assert (
        balancer(sandbox)["metadata"]["annotations"][CERTIFICATE] == certificate["CertificateArn"]
    )

    stack.run("config", "rm", "--path", f"ray:environment.{RANKER}.domain")
    stack.up()
    assert not balancer(sandbox)["metadata"]["annotations"].get(CERTIFICATE)
    assert [port["port"] for port in balancer(sandbox)["spec"]["ports"]] == [8000]
    assert (
        sandbox.kubernetes.get("ray.io/v1", "RayService", "ranker", "ray")["metadata"]["uid"] == uid
    )


def test_an_edit_that_replaces_the_cluster_ranks_first(stack, outputs):
    edited(stack, {"kubernetes.eks.version": "1.35", "network.cidr": "10.9.0.0/16"})
    report = piped("diff", stack.preview("--json"), flags=["--fail-on", "replace"])
    first = next(line for line in report.out.splitlines() if line.startswith("- "))
    assert first.startswith(f"- **Replaced:** EKS cluster `{outputs['eks']['cluster_name']}`, ")
    assert first.endswith(" Cause: it moves to another VPC.")
    assert report.status == 1


def test_an_edit_that_eks_cannot_make_is_refused(stack, outputs):
    zones = {"kubernetes.eks.version": "1.35", "network.zones": ["eu-west-1c", "eu-west-1b"]}
    refusal = edited(stack, zones).run("preview", check=False)
    assert refusal.returncode
    assert "would move the control plane out of its two zones" in refusal.stdout


@pytest.mark.step
def test_destroy_deletes_workloads_then_nodes_then_the_cluster_then_the_vpc(
    sandbox, stack, outputs
):
    edited(stack, {"kubernetes.eks.version": "1.35", "network.zones": 3}).up()  # a domain again
    assert [port["port"] for port in balancer(sandbox)["spec"]["ports"]] == [443]
    before = len(sandbox.journal())
    stack.destroy()
    journal = sandbox.journal()[before:]
    for earlier, later in [
        (":RayService::", ":Certificate::"),
        (":RayCluster::", ":PodIdentityAssociation::"),
        ("ray.io/v1:Ray", ":NodePool::"),
        (":NodePool::", ":NodeClass::"),
        (":NodeClass::", ":AccessPolicyAssociation::"),
        (":NodeClass::", "Attachment::ray-nodes"),
        (":AccessEntry::", "eks/cluster:Cluster::"),
        ("eks/cluster:Cluster::", "Attachment::ray-cluster"),
        ("eks/cluster:Cluster::", "RayNetwork$"),
    ]:
        assert_before(journal, "delete", earlier, later)
    assert stack.state() == []
    assert sandbox.aws("eks").list_clusters()["clusters"] == []
    assert sandbox.kubernetes.list(*NODE_POOL) == []
