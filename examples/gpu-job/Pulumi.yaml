name: gpu-job
description: A GPU training job in a queue, on an EKS cluster that the same stack creates.
runtime: python
config:
  subnet_ids:
    description: Private subnets in two zones or more, with a way out to the internet.
    type: array
    items: {type: string}
  cluster_role_arn:
    description: An EKS cluster role.
    type: string
  node_role_arn:
    description: An EKS node role.
    type: string
  code_url:
    description: The https:// address of a zip file that holds train.py.
    type: string
