"""What AWS's answers make EksCluster refuse, or warn of."""

import pulumi
import pulumi_aws as aws
import pytest

import pulumi_ray
from pulumi_ray.core import public_ip
from pulumi_ray.eks import api_reachability
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.runtime.reporting import RefusedError
from tests.eks.support import (
    EKS,
    GPU,
    NEW,
    NOTEBOOKS,
    OWN_VPC,
    STACK,
    VOLCANO,
    ZONES,
    environment,
    on_existing,
)
from tests.mock_cluster import Cluster
from tests.mock_eks import IAM, Eks
from tests.mocks import Catalogue, Declared, declare, unknown
from tests.support import changed


def test_a_look_up_that_fails_stops_the_update_with_no_traceback():
    with pytest.raises(pulumi.RunError, match="UnauthorizedOperation"):
        environment(catalogue=Catalogue(denied={"getInstanceType"}))


def test_a_workload_can_switch_on_a_rule_that_its_environment_ignores():
    changes = {f"{GPU}.memory": "62Gi", "ignore_rules": ["node-memory"]}
    warnings = environment(changes | {f"{NOTEBOOKS}.ignore_rules": []}).warnings
    assert any("[node-memory]" in text for text in warnings)


@pytest.mark.parametrize(
    ("changes", "account", "words"),
    [
        (
            {f"{EKS}.version": "1.33"},
            {},
            r"EKS does not offer Kubernetes 1.33. \[eks-version\]\n  Use 1.34 or 1.35.",
        ),
        ({f"{GPU}.cpu": 16}, {}, "g5.4xlarge has cpu 16, memory 64Gi and gpu 1"),
        ({f"{GPU}.memory": "64Gi"}, {}, "has no type that fits"),
        ({f"{GPU}.gpu": 2}, {}, "has no type that fits"),
        ({f"{GPU}.instance_types": ["g9.large"]}, {}, "This region has no instance type g9.large"),
        ({f"{GPU}.cpu": "15950m"}, {}, "has no type that fits"),
        (
            {f"{GPU}.gpu": 0, f"{GPU}.instance_types": ["m6i.large", "g5.4xlarge"]},
            {},
            "m6i.large has",
        ),
        ({f"{EKS}.node_pools.gpu_spot.limits.cpu": 8}, {}, "needs 16 of cpu at once"),
        ({}, {"catalogue": Catalogue(denied=("getSessionContext",))}, "iam:GetRole"),
        (OWN_VPC, {}, "starts with subnets in eu-west-1a alone"),
        (
            {"network.zones": ["eu-west-1a", "eu-west-1b"]},
            {"catalogue": Catalogue(offered={"g5.4xlarge": "c"})},
            "Add eu-west-1c to the network",
        ),
        (
            {"kubernetes.services.ranker.domain": {"name": "a.example.org", "zone": "example.org"}},
            {},
            "no public hosted zone example.org",
        ),
        (
            OWN_VPC,
            {
                "catalogue": Catalogue(subnet_zones=ZONES),
                "eks": Eks(
                    running={
                        "version": "1.32",
                        "vpcConfig": {"subnetIds": ["subnet-0a", "subnet-0b"]},
                    }
                ),
            },
            "Deploy 1.33 first",
        ),
    ],
)
def test_what_the_account_cannot_do_is_refused(changes, account, words):
    declared = Declared(**account)
    with pytest.raises(RefusedError, match=words):
        declare(
            lambda: pulumi_ray.RayEnvironment("ray", **changed(STACK, changes)).urn,
            declared=declared,
        )
    assert not declared.all("NodeClass")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({f"{EKS}.version": "1.32"}, "extended support"),
        ({f"{VOLCANO}.existing": True}, "a new cluster has no Volcano"),
        ({f"{GPU}.memory": "62Gi"}, "Ask for at most 57Gi"),
        ({f"{GPU}.instance_types": ["g9.large", "g5.4xlarge"]}, "no instance type g9.large"),
    ],
)
def test_what_may_work_is_a_warning(changes, words):
    (warning,) = environment(changes).warnings
    assert words in warning


def test_an_existing_cluster_without_the_agent_is_warned():
    def program():
        pulumi_ray.RayEnvironment("ray", **on_existing())

    (warning,) = declare(program, declared=Declared(eks=Eks(has_agent=False))).warnings
    assert "create-addon --cluster-name prod --addon-name eks-pod-identity-agent" in warning


def test_a_stack_on_auto_mode_that_says_nothing_of_it_is_warned():
    def warnings(**volcano):
        settings, account = on_existing(volcano=volcano), Declared(eks=Eks(is_auto=True))
        return declare(
            lambda: pulumi_ray.RayEnvironment("ray", **settings).urn, declared=account
        ).warnings

    (warning,) = warnings()
    assert "nodes come from Auto Mode" in warning
    assert warnings(node_autoscaler=True) == []
    assert warnings(ignore_rules=["eks-node-autoscaler"]) == []


def test_a_workload_beside_an_environment_meets_its_limits():
    def program():
        env = pulumi_ray.RayEnvironment("ray", **STACK)
        workers = {"g": {"gpu": 1, "min": 2}}
        pulumi_ray.RayCluster("a", ray_version="2.61.0", operator=env.operator, workers=workers)

    with pytest.raises(RefusedError, match="the pool gpu is limited to 0"):
        declare(program)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda eks: pulumi_ray.Volcano("v", eks=eks, context="other"), "eks creates another"),
        (lambda eks: pulumi_ray.Volcano("v", eks=eks, version="1.13.0"), "Use Volcano 1.14"),
        (lambda _: pulumi_ray.Volcano("v", eks="prod"), "Pass an EksCluster"),
        (lambda _: pulumi_ray.RayCluster("a", ray_version="2.61.0", iam={}), "no AWS account"),
        (lambda _: pulumi_ray.EksCluster("b", network={"zones": 1}, **NEW), "EKS needs two"),
        (
            lambda eks: pulumi_ray.RayCluster(
                "a", ray_version="2.61.0", eks=eks, head={"cpu": 2, "instance_types": ["m6i.large"]}
            ),
            "has no type that fits",
        ),
    ],
)
def test_a_component_alone_refuses_the_same(make, words):
    with pytest.raises(RefusedError, match=words):
        declare(lambda: make(pulumi_ray.EksCluster("ml", **NEW)).urn)


def in_network_of(region, declared=None):
    def program():
        opts = pulumi.ResourceOptions(provider=aws.Provider("other", region=region))
        return pulumi_ray.EksCluster("ml", network=pulumi_ray.RayNetwork("n", opts=opts), **NEW).urn

    return declare(program, preview=True, declared=declared)


def test_a_network_is_refused_only_if_it_is_in_another_region():
    declared = Declared()
    with pytest.raises(RefusedError, match="is in us-east-2, but this cluster's") as refused:
        in_network_of("us-east-2", declared)
    assert [problem.rule for problem in refused.value.problems] == ["network-region"]
    assert not declared.all("Cluster")
    assert in_network_of("eu-west-1").all("Cluster")


@pytest.fixture
def at_198_51_100_7(fake_aws, monkeypatch):
    fake_aws.answer = lambda _: (200, "198.51.100.7\n")
    monkeypatch.setattr(public_ip, "SERVICE", f"http://127.0.0.1:{fake_aws.server_port}")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    return Eks(own_address=public_ip.public_address)


@pytest.mark.parametrize(("ranges", "count"), [(["203.0.113.0/24"], 1), (["198.51.100.0/24"], 0)])
def test_a_deployer_outside_api_access_is_warned_at_the_first_preview(
    at_198_51_100_7, ranges, count
):
    def program():
        return api_reachability.warn_if_excluded("ray", EksSpec(api_access=ranges), unknown())

    warnings = declare(program, preview=True, declared=Declared(eks=at_198_51_100_7)).warnings
    assert ["Add 198.51.100.7/32" in warning for warning in warnings] == [True] * count


@pytest.mark.parametrize(("status", "words"), [(None, "Add 198.51.100.7/32"), (401, "its admins")])
def test_an_api_that_stays_unreachable_names_the_cause(at_198_51_100_7, monkeypatch, status, words):
    monkeypatch.setattr(api_reachability, "TIMEOUT_SECONDS", 0)
    account = Declared(eks=at_198_51_100_7, cluster=Cluster(failing={"nodepools": status}))
    with pytest.raises(pulumi.RunError, match=words):
        declare(lambda: pulumi_ray.EksCluster("ml", **NEW).kubeconfig, declared=account)
    assert not account.all("NodePool")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "place", "changes", "arguments"),
    [
        ("eks-extended-support", EKS, {f"{EKS}.version": "1.32"}, {}),
        ("eks-api-public", EKS, {f"{EKS}.api_access": ["0.0.0.0/0"]}, {}),
        ("eks-api-private", EKS, {f"{EKS}.api_access": ["10.8.0.0/16"]}, {}),
        ("eks-no-nat", "network", {"network.nat": "none"}, {}),
        ("eks-existing-volcano", VOLCANO, {f"{VOLCANO}.existing": True}, {}),
        ("node-pool-unused", EKS, {"kubernetes.queues.audio": {}}, {}),
        ("node-memory", NOTEBOOKS, {f"{GPU}.memory": "62Gi"}, {}),
        (
            "instance-type-missing",
            NOTEBOOKS,
            {f"{GPU}.instance_types": ["g9.large", "g5.4xlarge"]},
            {},
        ),
        ("eks-login", EKS, {}, {"config": {"aws:accessKey": "AKIA0"}}),
        (
            "eks-not-admin",
            EKS,
            {},
            {"catalogue": Catalogue(kept={"ray-deployer": {"principalArn": f"{IAM}:role/a"}})},
        ),
    ],
)
def test_a_warning_is_switched_off_by_its_name(rule, place, changes, arguments):
    """Other tests show that each of these warns."""
    assert environment(changes | {f"{place}.ignore_rules": [rule]}, **arguments).warnings == []


def test_the_warnings_about_an_existing_cluster_are_switched_off_by_the_environment():
    def program():
        rules = ["eks-node-autoscaler", "eks-pod-identity"]
        pulumi_ray.RayEnvironment("ray", **on_existing(), ignore_rules=rules)

    for cluster in Eks(has_agent=False), Eks(is_auto=True):
        assert declare(program, declared=Declared(eks=cluster)).warnings == []


@pytest.mark.parametrize(("ignored", "count"), [([], 1), (["eks-api-unreachable"], 0)])
def test_a_preview_only_warns_of_an_unreachable_api(ignored, count):
    def program():
        pulumi_ray.EksCluster("ml", **NEW, ignore_rules=ignored)

    declared = Declared(cluster=Cluster(failing={"nodepools": 401}))
    warnings = declare(program, preview=True, declared=declared).warnings
    assert ["its admins" in warning for warning in warnings] == [True] * count


def test_a_missing_aws_cli_is_refused():
    with pytest.raises(RefusedError, match="The AWS CLI is not on PATH"):
        environment(eks=Eks(has_cli=False))


def test_a_cluster_that_cannot_be_read_is_not_taken_for_a_new_one():
    with pytest.raises(pulumi.RunError, match=r"AWS did not say how ray-\w+ is set up.*Unauthor"):
        environment(catalogue=Catalogue(denied=("getCluster",)))
