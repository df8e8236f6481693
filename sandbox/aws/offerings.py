"""Runs the mended moto as an account whose first zone has the GPUs that the examples name."""

from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS

from sandbox.aws import mended_moto

# AWS shuffles the names of zones for each account. In moto's, only eu-west-1c has this type.
_ADDED = {"InstanceType": "p4d.24xlarge", "Location": "eu-west-1a"}

if __name__ == "__main__":
    offered = INSTANCE_TYPE_OFFERINGS["availability-zone"]["eu-west-1"]
    offered.append({**_ADDED, "LocationType": "availability-zone"})
    mended_moto.main()
