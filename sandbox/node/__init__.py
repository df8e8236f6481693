"""A real Kubernetes node, with its control plane, in namespaces with no way out."""

from sandbox.node.cluster import one_node_cluster

__all__ = ["one_node_cluster"]
