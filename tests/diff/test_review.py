"""What a reviewer must not miss and must not see, from what the components declare."""

import pytest

import pulumi_ray
from pulumi_ray.diff.masking import Masks
from tests.diff.previews import child, comment, diff, step
from tests.mocks import declare

EFS = {"efs": "fs-0123456789abcdef0", "mount_path": "/mnt/a"}
SPOT = {"instance_type": "c6i.large", "min": 2, "spot": True}


def said(kind, before, after):
    def declared(settings):
        made = getattr(pulumi_ray, kind)
        return declare(lambda: made("a", ray_version="2.61.0", **settings).connection).resources

    return comment(declared(before), declared(after), "update", ["--fail-on", "access"])


def access_lines(result):
    return result.out.partition("#### Access\n\n")[2].partition("\n\n")[0].splitlines()


def mounting(source):
    return {"volumes": {"v": {"mount_path": "/v", "source": source}}}


@pytest.mark.parametrize(
    ("kind", "before", "after", "words"),
    [
        ("RayCluster", {}, {"pod_template": {"spec": {"serviceAccountName": "x"}}}, "account `x`"),
        ("RayCluster", {}, {"pod_template": {"spec": {"hostPID": True}}}, "`hostPID: true`"),
        ("RayCluster", {}, mounting({"hostPath": {"path": "/"}}), "the node's folder `/`"),
        ("RayCluster", {}, mounting({"secret": {"secretName": "db"}}), "read the secret `db`"),
        ("RayCluster", {}, {"secret_env": {"A": {"secret": "db", "key": "a"}}}, "the secret `db`"),
        (
            "RayCluster",
            {},
            {
                "manifest": {"spec": {"headGroupSpec": {"serviceType": "NodePort"}}},
                "allow_public": ["gcs", "dashboard", "client"],
            },
            "`serviceType: NodePort`",
        ),
        (
            "Ec2RayCluster",
            {"roles": {"permissions_boundary": "arn:aws:iam::1:policy/limit"}},
            {},
            "the permissions boundary `arn:aws:iam::1:policy/limit`",
        ),
        ("Ec2RayCluster", {}, {"token_parameter": "/prod/db"}, "read the secret `/prod/db`"),
        ("Ec2RayCluster", {}, {"security_group_ids": ["sg-0123abcd"]}, "group `sg-0123abcd`"),
        ("Ec2RayCluster", {}, {"iam": {"worker_profile": "admin"}}, "instance profile `admin`"),
        (
            "Ec2RayCluster",
            {"volumes": {"a": EFS | {"read_only": True}}},
            {"volumes": {"a": EFS}},
            f"**Gains:** EC2 cluster `a`, the right to mount `{EFS['efs']}`.",
        ),
    ],
)
def test_the_gate_stops(kind, before, after, words):
    result = said(kind, before, after)
    assert (result.status, words in result.out) == (1, True)


def test_a_short_credential_changes_nothing_else():
    before, after = (
        {"env": {"PAD_TOKEN": "spot"}, "workers": {"w": SPOT | more}}
        for more in ({}, {"fallback": {"on_demand": True}})
    )
    result = said("Ec2RayCluster", before, after)
    assert (result.status, "Spot → **Spot or else on-demand**" in result.out) == (0, True)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("git clone https://{}@example.com/a/b", "ghp_aB3dEf6hIj9kLm2nOp5qRs8t"),
        ("curl -H 'Authorization: Bearer {}' x", "0123456789abcdef.xyz"),
        ("aws configure set aws_secret_access_key {}", "/" + "aB3" * 13),
        ("wandb login {}", "0123456789" * 4),
        ("export DB_PASSWORD={}; run", "ab,cdefghijk"),
        ("run --password {} --port 4096", "4096x"),
        ('env_vars:\n  API_KEY: "{}"\n', "two words"),
        ("psql {}", "postgres://me:pw@db/x"),
    ],
)
def test_a_credential_is_masked_and_the_rest_is_kept(text, secret):
    value = {"commands": [text.format(secret)]}
    assert Masks([value])(value) == {"commands": [text.format("(masked-1)")]}


def test_the_public_api_of_eks_is_access():
    def declared(ranges):
        made = pulumi_ray.EksCluster
        return declare(lambda: made("a", version="1.34", api_access=ranges).endpoint).resources

    before, after = declared(["203.0.113.0/24"]), declared(["198.51.100.0/24"])
    result = comment(before, after, "update", ["--fail-on", "access"])
    assert result.status == 1
    assert access_lines(result) == [
        "- **Gains:** EKS cluster `a`, a **public API** for `198.51.100.0/24`.",
        "- **Loses:** EKS cluster `a`, a **public API** for `203.0.113.0/24`.",
    ]


def test_an_admin_of_eks_is_access():
    role = "arn:aws:iam::123456789012:role"

    def entries(*admins):
        settings = {"version": "1.34", "api_access": ["203.0.113.0/24"], "admins": list(admins)}
        return declare(lambda: pulumi_ray.EksCluster("a", **settings).endpoint).all("AccessEntry")

    def steps(op, state, made):
        for entry in made:
            inputs = {"inputs": entry.inputs, "parent": entry.options["parent"]}
            yield {"op": op, "urn": entry.urn, state: inputs}

    before, after = entries(f"{role}/old"), entries(f"{role}/new")
    gone = steps("delete", "oldState", (entry for entry in before if "old" in entry.name))
    # The entry of the nodes' role comes too, and is no admin's.
    made = steps("create", "newState", (entry for entry in after if "deployer" not in entry.name))
    result = diff(*gone, *made, flags=["--fail-on", "access"])
    assert (result.status, access_lines(result)) == (
        1,
        [
            f"- **Gains:** EKS cluster `a`, the admin `{role}/new`.",
            f"- **Loses:** EKS cluster `a`, the admin `{role}/old`.",
        ],
    )


def test_a_programs_own_iam_and_rbac_are_named_and_not_shown():
    policy = "aws:iam/rolePolicy:RolePolicy"
    binding = "kubernetes:rbac.authorization.k8s.io/v1:RoleBinding"
    result = diff(
        *(step("update", policy, name, {"policy": "before"}, {"policy": "after"}) for name in "xy"),
        step("create", binding, "z", new={}),
        step("create", "aws:s3/bucket:Bucket", "data", new={}),
        child("update", "Ec2RayCluster", policy, {}, {}),
        flags=["--fail-on", "access"],
    )
    assert (result.status, "after" in result.out) == (1, False)
    assert access_lines(result) == [
        f"- **To update:** `{policy}` `x`, `y`, of your own program.",
        f"- **To create:** `{binding}` `z`, of your own program.",
    ]
