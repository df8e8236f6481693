"""What EKS and its Auto Mode have fixed."""

import ipaddress

from pulumi_ray.upstream import cidrs

NODE_CLASS_GROUP = "eks.amazonaws.com"
# Labels of nodes.
CATEGORY = "eks.amazonaws.com/instance-category"
GENERATION = "eks.amazonaws.com/instance-generation"
GPU_MAKER = "eks.amazonaws.com/instance-gpu-manufacturer"
# AWS's managed IAM policies, and its access policies for Kubernetes.
CLUSTER_POLICIES = (
    *("AmazonEKSClusterPolicy", "AmazonEKSComputePolicy", "AmazonEKSBlockStoragePolicy"),
    *("AmazonEKSLoadBalancingPolicy", "AmazonEKSNetworkingPolicy"),
)
NODE_POLICIES = ("AmazonEKSWorkerNodeMinimalPolicy", "AmazonEC2ContainerRegistryPullOnly")
ADMIN_ACCESS, NODE_ACCESS = "AmazonEKSClusterAdminPolicy", "AmazonEKSAutoNodePolicy"
# A node's life and its last drain may not take more than 21 days together.
EXPIRE_AFTER, DRAIN_FOR = "480h", "24h0m0s"
MOST_PUBLIC_RANGES, MOST_DISK_GIB = 40, 59_000
# By their ids. No control plane can be in these.
BARRED_ZONES = ("use1-az3", "usw1-az2", "cac1-az3")


def is_private(cidr: str) -> bool:
    """Whether the range is private. EKS refuses such a range for the public endpoint."""
    network = ipaddress.IPv4Network(cidr)
    return any(network.subnet_of(ipaddress.IPv4Network(private)) for private in cidrs.PRIVATE)
