"""A Ray cluster on EC2, in a VPC that you already have."""

import pulumi

from pulumi_ray import Ec2RayCluster

config = pulumi.Config()
vpn = config.require("vpn_cidr")

cluster = Ec2RayCluster(
    "analytics",
    ray_version="2.61.0",
    # The VPC is looked up from the first subnet, unless you give its `vpc_id` too.
    network={"existing": {"subnet_ids": config.require_object("subnet_ids")}},
    allow={"dashboard": [vpn], "client": [vpn]},
    head={"instance_type": "m6i.xlarge"},
    workers={"cpu": {"instance_type": "c6i.2xlarge", "max": 10, "spot": True}},
    tags={"team": "analytics"},
)

pulumi.export("client_address", cluster.client_address)
pulumi.export("dashboard_url", cluster.dashboard_url)
pulumi.export("token_command", cluster.token_command)
pulumi.export("head_instance_id", cluster.head_instance_id)
