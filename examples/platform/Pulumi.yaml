name: platform
description: KubeRay, Volcano, and a queue and a namespace for each team.
runtime: python
config:
  vpn_cidr:
    description: The network from which people reach their dashboards.
    type: string
