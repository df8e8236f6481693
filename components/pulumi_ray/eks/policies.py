"""The IAM policies of an EKS cluster and of its workloads."""

from pulumi_ray.aws.policies import allow, document, trust
from pulumi_ray.core.placeholders import accepts_placeholders

_CLUSTER_TAG = "eks:eks-cluster-name"


@accepts_placeholders
def pod_trust(cluster_arn: str, namespace: str, accounts: list[str]) -> str:
    tags = {
        "eks-cluster-arn": cluster_arn,
        "kubernetes-namespace": namespace,
        "kubernetes-service-account": sorted({*accounts}),
    }
    of_pod = {f"aws:RequestTag/{key}": value for key, value in tags.items()}
    return trust("pods.eks", tags_sessions=True, StringEquals=of_pod)


def node_tagging() -> str:
    """Lets Auto Mode launch nodes with the stack's tags. AWS's policies allow only its own."""
    actions = ["CreateFleet", "CreateLaunchTemplate", "CreateNetworkInterface", "RunInstances"]
    of_cluster = {f"aws:RequestTag/{_CLUSTER_TAG}": f"${{aws:PrincipalTag/{_CLUSTER_TAG}}}"}
    return document(allow([f"ec2:{action}" for action in actions], ["*"], StringEquals=of_cluster))
