"""A team's Ray cluster, in the queue and the namespace that the platform stack gives it."""

import pulumi

from pulumi_ray import RayCluster

config = pulumi.Config()
platform = pulumi.StackReference(config.require("platform_stack"))
ours = platform.require_output(config.require("team"))

cluster = RayCluster(
    "notebooks",
    ray_version="2.61.0",
    # Plain values, not Outputs: the cluster is judged by them before anything is known.
    operator={"version": "1.7.0", "namespace": "kuberay-system"},
    namespace=ours["namespace"],
    queue=ours["queue"],
    allow={"dashboard": [platform.require_output("vpn_cidr")], "client": ["namespace:jupyter"]},
    head={"cpu": 2, "memory": "8Gi"},
    workers={"gpu": {"cpu": 8, "memory": "32Gi", "gpu": 1, "max": 4}},
)

pulumi.export("client_address", cluster.client_address)
pulumi.export("dashboard_command", cluster.dashboard_command)
pulumi.export("token_command", cluster.token_command)
