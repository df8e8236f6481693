# yaml-language-server: $schema=stack.schema.json
# What dev and prod run on: KubeRay, Volcano and the queues. Deploy it first, and destroy it last.
config:
  ray:environment:
    ray_version: $ray_version
    kubernetes:
      context: $context
      # A cluster can have only one of each. If yours already has one, add `existing: true`.
      operator: {}
      volcano: {}
      # When both are busy, they share the cluster in proportion to these weights.
      queues:
        ray-dev: {weight: 1}
        ray-prod: {weight: 3}
