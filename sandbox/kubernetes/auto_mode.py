"""The kinds that EKS Auto Mode adds to a cluster. Nothing here acts on them."""

import yaml

from sandbox.kubernetes.charts import schemaless_crd
from sandbox.kubernetes.client import Client
from sandbox.kubernetes.waiting import await_ready
from sandbox.upstream import UPSTREAM

NODE_POOL, NODE_CLASS = ("karpenter.sh/v1", "NodePool"), ("eks.amazonaws.com/v1", "NodeClass")


def install_auto_mode(client: Client) -> None:
    """Install both CRDs. AWS publishes no schema of NodeClass; NodePool gets Karpenter's."""
    pools = schemaless_crd("karpenter.sh", "v1", "NodePool", "Cluster")
    classes = schemaless_crd("eks.amazonaws.com", "v1", "NodeClass", "Cluster")
    if UPSTREAM and (file := max(UPSTREAM.glob("karpenter-*/crds/*_nodepools.yaml"), default=None)):
        pools = yaml.safe_load(file.read_text(encoding="utf-8"))
    for crd in (pools, classes):
        await_ready(client, client.apply(crd, force=True), timeout=60)
