name: existing-vpc
description: A Ray cluster on EC2, in a VPC that you already have.
runtime: python
config:
  subnet_ids:
    description: Private subnets with a way out to the internet. The head goes in the first.
    type: array
    items: {type: string}
  vpn_cidr:
    description: The network that may reach the dashboard and Ray Client.
    type: string
