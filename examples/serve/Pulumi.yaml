name: serve
description: A Ray Serve service on the nodes' own network, behind an internal load balancer.
runtime: python
config:
  build_stack:
    description: A stack that exports `image`, which holds Ray 2.61.0 and the module `ranker`.
    type: string
  clients_cidr:
    description: The network that may call the service.
    type: string
  api_key:
    description: The application reads it from $API_KEY.
    type: string
    secret: true
