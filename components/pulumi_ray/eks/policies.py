"""The IAM policies of an EKS cluster and of its workloads."""

from pulumi_ray.aws.policies import allow, document
from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.placeholders import accepts_placeholders

_CLUSTER_TAG = "eks:eks-cluster-name"


def _trust(service: str, conditions: Json | None = None) -> str:
    """Allows TagSession too: EKS tags each session with its cluster, and a pod's account."""
    statement = {
        "Effect": "Allow",
        "Action": ["sts:AssumeRole", "sts:TagSession"],
        "Principal": {"Service": f"{service}.amazonaws.com"},
        "Condition": conditions,
    }
    return document(drop_empty(statement))


def cluster_trust() -> str:
    return _trust("eks")


@accepts_placeholders
def pod_trust(cluster_arn: str, namespace: str, accounts: list[str]) -> str:
    tags = {
        "eks-cluster-arn": cluster_arn,
        "kubernetes-namespace": namespace,
        "kubernetes-service-account": sorted({*accounts}),
    }
    return _trust("pods.eks", {"StringEquals": {f"aws:RequestTag/{k}": v for k, v in tags.items()}})


def node_tagging() -> str:
    """Lets Auto Mode launch nodes with the stack's tags. AWS's policies allow only its own."""
    actions = ["CreateFleet", "CreateLaunchTemplate", "CreateNetworkInterface", "RunInstances"]
    of_cluster = {f"aws:RequestTag/{_CLUSTER_TAG}": f"${{aws:PrincipalTag/{_CLUSTER_TAG}}}"}
    return document(allow([f"ec2:{action}" for action in actions], ["*"], StringEquals=of_cluster))
