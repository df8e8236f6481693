"""A small EKS cluster with GPUs. `pulumi_eks.Cluster(...).kubeconfig_json` would do as well."""

import pulumi
import pulumi_aws as aws


def gpu_cluster(name: str, config: pulumi.Config) -> pulumi.Output[str]:
    """The cluster's kubeconfig, which is known once it has nodes."""
    subnets = config.require_object("subnet_ids")
    cluster = aws.eks.Cluster(
        name, role_arn=config.require("cluster_role_arn"), vpc_config={"subnet_ids": subnets}
    )
    nodes = aws.eks.NodeGroup(
        name,
        cluster_name=cluster.name,
        node_role_arn=config.require("node_role_arn"),
        subnet_ids=subnets,
        ami_type="BOTTLEROCKET_x86_64_NVIDIA",  # has NVIDIA's driver and device plugin
        instance_types=["g5.4xlarge"],
        disk_size=200,
        scaling_config={"min_size": 2, "desired_size": 2, "max_size": 2},
    )
    server = {
        "server": cluster.endpoint,
        "certificate-authority-data": cluster.certificate_authority.data,
    }
    login = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "aws",
        "args": [
            *("eks", "get-token", "--output", "json"),
            *("--cluster-name", nodes.cluster_name, "--region", cluster.region),
        ],
    }
    return pulumi.Output.json_dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": {"exec": login}}],
        }
    )
