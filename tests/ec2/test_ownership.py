"""On AWS, a stack deletes nothing that a setting names, and changes nothing that is another's."""

import json

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.mock_eks import IAM, Eks
from tests.mocks import Catalogue, Declared, aws_id, declare
from tests.support import changed

VPC, SUBNET = aws_id("vpc", "ray"), aws_id("subnet", "ray-private-0")
POLICY = f"{IAM}:policy/company-data"
EC2 = {"ray_version": "2.61.0", "network": {"zones": 1}, "ec2": {"clusters": {"c": {}}}}
HANDED_OVER = EC2 | {"network": {"existing": {"subnet_ids": [SUBNET]}}}
NEW_EKS = {"version": "1.34", "api_access": ["10.8.0.0/16"], "admins": [f"{IAM}:role/platform"]}
EKS = {"ray_version": "2.61.0", "kubernetes": {"eks": NEW_EKS, "clusters": {"train": {}}}}
DOMAIN = {"name": "rank.example.com", "zone": "example.com"}
SERVICE = {"serve_config": {"applications": [{"import_path": "main:app"}]}, "expose": "internal"}


def update(settings, earlier=None, **account):
    declared = Declared(earlier=earlier, **account)
    settings = {"ignore_rules": ["workload-unhealthy"]} | settings  # the mock cluster runs none
    return declare(lambda: pulumi_ray.RayEnvironment("ray", **settings).outputs, declared=declared)


def deleted(before, after):
    """What a provider would be asked to delete. Without `after`, by a destroy."""
    leaving = before.state.keys() - (after.state.keys() if after else set())
    return {
        f"{resource.kind} {resource.name}"
        for resource in before.resources
        if resource.urn in leaving
        and resource.options.get("custom")
        and not resource.options.get("retainOnDelete")
        and resource.options.get("deletedWith") not in leaving
    }


def with_state(state):
    return Declared(state=state)


@pytest.fixture(scope="module")
def owning():
    return update(EC2)


@pytest.fixture(scope="module")
def retaining():
    return update(changed(EC2, {"network.retain_on_delete": True}))


def test_naming_the_stacks_own_subnets_is_refused_before_anything_changes(owning):
    declared = Declared(earlier=owning)
    with pytest.raises(
        RefusedError, match=rf"(?s)subnet {SUBNET}.*delete it.*retain_on_delete: true"
    ):
        declare(lambda: pulumi_ray.RayEnvironment("ray", **HANDED_OVER).urn, declared=declared)
    assert not declared.all("SecurityGroup") + declared.all("Instance")


def test_so_is_naming_another_subnet_in_the_stacks_own_vpc(owning):
    settings = changed(HANDED_OVER, {"network.existing.subnet_ids": ["subnet-0a"]})
    with pytest.raises(RefusedError, match=f"needs the VPC {VPC}"):
        update(settings, owning, catalogue=Catalogue(subnet_vpcs={"subnet-0a": VPC}))


def test_a_retained_network_is_handed_over(retaining):
    # The Lambda leaves the subnets of such a cluster open.
    assert deleted(retaining, update(HANDED_OVER, retaining)) == {"Invocation ray-c-subnet.0"}


def test_an_update_that_stopped_halfway_has_retained_nothing(owning, retaining):
    (mark,) = (urn for urn in retaining.state if "ray:index:Retained::" in urn)
    unfinished = retaining.state | {mark: {"type": "ray:index:Retained", "outputs": {}}}
    taken_back = retaining.state | owning.state
    for state in (unfinished, taken_back):
        with pytest.raises(RefusedError, match="would delete it"):
            update(HANDED_OVER, with_state(state))


def test_another_stack_uses_the_network_and_its_owner_moves_out_of_it(owning):
    assert update(HANDED_OVER).all("Instance")
    elsewhere = changed(HANDED_OVER, {"network.existing.subnet_ids": ["subnet-0a"]})
    assert "Vpc ray" in deleted(owning, update(elsewhere, owning))


def test_a_cluster_may_name_the_subnets_of_a_network_that_stays(owning):
    def program():
        pulumi_ray.RayEnvironment("ray", **EC2)
        pulumi_ray.Ec2RayCluster("b", ray_version="2.61.0", network=HANDED_OVER["network"])

    assert len(declare(program, declared=Declared(earlier=owning)).all("Instance")) == 2


def test_a_state_that_cannot_be_read_stops_the_update():
    with pytest.raises(pulumi.RunError, match=r"state of \S+ could not be read.*Unauthorized"):
        update(HANDED_OVER, catalogue=Catalogue(denied=("readStackResourceOutputs",)))


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        (
            {"c": {"iam": {"worker_profile": "ray-c-workers"}}},
            "worker_profile: This setting needs the .* ray-c-workers",
        ),
        (
            {"d": {"iam": {"head_profile": "ray-c-head"}}},
            "head_profile: This setting needs the .* ray-c-head",
        ),
        ({"d": {"security_group_ids": [aws_id("sg", "ray-c-head")]}}, "the security group"),
        ({"d": {"token_parameter": "/pulumi-ray/ray-c/token"}}, "the EC2 cluster ray-c"),
    ],
)
def test_no_other_setting_names_what_the_update_would_delete(owning, cluster, words):
    with pytest.raises(RefusedError, match=words):
        update(EC2 | {"ec2": {"clusters": cluster}}, owning)


def test_the_lambda_learns_that_a_cluster_names_its_own_token(owning):
    token = "/pulumi-ray/ray-c/token"
    after = update(changed(EC2, {"ec2.clusters.c.token_parameter": token}), owning)
    event = json.loads(after.one("Invocation", "ray-c-workers").inputs["input"])
    assert event["token_parameter"] == event["named_token"] == token


def on_own_cluster(before, **more):
    name = before.one("Cluster").inputs["name"]
    kubernetes = {"eks": {"existing": name}, "volcano": {"node_autoscaler": True}}
    settings = EKS | {"kubernetes": EKS["kubernetes"] | kubernetes} | more
    return update(settings, before, eks=Eks(existing=(name, VPC), is_auto=True))


@pytest.fixture(scope="module")
def retained_eks():
    return update(changed(EKS, {"kubernetes.eks.retain_on_delete": True}))


def test_naming_the_stacks_own_eks_cluster_is_refused():
    with pytest.raises(
        RefusedError, match=r"(?s)needs the cluster ray-\w+.*retain_on_delete: true"
    ):
        on_own_cluster(update(EKS))


def test_a_retained_eks_cluster_is_handed_over_with_its_network(retained_eks):
    after = on_own_cluster(retained_eks)
    assert deleted(retained_eks, after) == set()
    assert after.one("RayCluster").inputs == retained_eks.one("RayCluster").inputs


def test_a_cluster_that_is_not_the_stacks_keeps_its_network(retained_eks):
    with pytest.raises(RefusedError, match="destroy would delete under it"):
        on_own_cluster(retained_eks, network={"zones": 2})
    assert on_own_cluster(retained_eks, network={"retain_on_delete": True}).all("Vpc")


def test_an_admin_or_a_range_is_still_revoked_on_a_retained_cluster(retained_eks):
    edits = {"retain_on_delete": True, "admins": [], "api_access": []}
    after = update(changed(EKS, {"kubernetes.eks": NEW_EKS | edits}), retained_eks)
    kinds = {name.split()[0] for name in deleted(retained_eks, after)}
    assert kinds == {"AccessEntry", "AccessPolicyAssociation", "SecurityGroupIngressRule"}


def test_an_access_entry_that_was_made_by_hand_is_refused(retained_eks):
    account = Eks(entries=(f"{IAM}:role/platform",))
    with pytest.raises(
        RefusedError, match=r"access entry on ray-\w+ that this stack did not create"
    ):
        update(EKS, eks=account)
    assert update(EKS, retained_eks, eks=account).all("AccessEntry")


def serving(**service):
    kubernetes = {"eks": {"existing": "prod"}, "services": {"rank": SERVICE | service}}
    return {"ray_version": "2.61.0", "kubernetes": kubernetes}


def test_a_dns_name_that_is_anothers_is_refused():
    account = Eks(records=({"type": "A", "aliasTarget": {"dnsName": "theirs.invalid"}},))
    settings = serving(domain=DOMAIN)
    with pytest.raises(RefusedError, match=r"already points at theirs\.invalid"):
        update(settings, eks=account)
    assert update(settings, update(settings), eks=account).all("Certificate")


def test_an_override_cannot_name_the_certificate_that_goes_with_the_domain():
    before = update(serving(domain=DOMAIN))
    arn = before.state[before.one("Certificate").urn]["outputs"]["arn"]
    annotations = {"service.beta.kubernetes.io/aws-load-balancer-ssl-cert": arn}
    manifest = {"spec": {"serveService": {"metadata": {"annotations": annotations}}}}
    with pytest.raises(RefusedError, match="needs the certificate"):
        update(serving(manifest=manifest), before)


SHARED = changed(EC2, {"ec2.clusters.c.iam": {"worker_profile": "shared", "policy_arns": [POLICY]}})


def test_no_policy_is_detached_from_an_existing_role():
    declared = update(SHARED, catalogue=Catalogue(attached=(POLICY,)))
    detached = {name for name in deleted(declared, None) if "Attachment" in name}
    assert detached == {"RolePolicyAttachment ray-c-head-123456789012:policy/company-data"}


def test_nor_is_one_attached():
    with pytest.raises(
        RefusedError, match=f"attach-role-policy --role-name shared --policy-arn {POLICY}"
    ):
        update(SHARED)
    with pytest.raises(pulumi.RunError, match="AWS did not say which policies the role shared has"):
        update(SHARED, catalogue=Catalogue(denied=("getRolePolicyAttachments",)))


def cluster(earlier=None, options=(), **settings):
    def program():
        opts = pulumi.ResourceOptions(**dict(options))
        pulumi_ray.Ec2RayCluster("c", ray_version="2.61.0", opts=opts, **settings)

    return declare(program, declared=Declared(earlier=earlier))


def actions(declared):
    return {json.loads(call.inputs["input"])["action"] for call in declared.all("Invocation")}


def test_destroy_deletes_nothing_of_a_retained_component():
    def program():
        opts = pulumi.ResourceOptions(retain_on_delete=True)
        pulumi_ray.RayEnvironment("ray", **EC2, opts=opts)
        pulumi_ray.EksCluster("ml", **NEW_EKS, opts=opts)

    assert deleted(declare(program), None) == set()


def test_a_retained_cluster_keeps_no_old_head_and_no_revoked_access():
    retained = {"retain_on_delete": True}
    access = {"allow": {"dashboard": ["10.8.0.0/16"]}, "iam": {"s3_read": ["s3://data"]}}
    before = cluster(options=retained, **access)
    revoked = {name.split()[0] for name in deleted(before, cluster(options=retained))}
    assert revoked == {"SecurityGroupIngressRule", "RolePolicy"}
    assert before.one("Instance").options["retainOnDelete"] is False


def test_losing_a_subnet_terminates_no_worker_of_a_protected_cluster():
    before = cluster(options={"protect": True})
    after = cluster(options={"protect": True}, network={"zones": 1})
    assert not [name for name in deleted(before, after) if name.startswith("Invocation")]


@pytest.mark.parametrize("option", ["protect", "retain_on_delete"])
def test_suspending_terminates_no_cluster_that_has(option):
    safeguarded = cluster(options={option: True})
    for options in ({option: True}, {}):  # the head in the state has the option either way
        with pytest.raises(RefusedError, match="suspended: Suspending would terminate the head"):
            cluster(safeguarded, options, suspended=True)
    suspended = cluster(cluster(safeguarded), suspended=True)
    assert "suspend" in actions(suspended)
    assert "suspend" not in actions(cluster(suspended, {option: True}, suspended=True))
