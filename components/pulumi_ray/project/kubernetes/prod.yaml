# yaml-language-server: $schema=stack.schema.json
config:
  ray:environment:
    extends: base.yaml
    tags: {environment: prod}
    kubernetes:
      namespace: ray-prod
      queues:
        ray-prod: {existing: true}
      clusters:
        train:
          queue: ray-prod
          head: {cpu: 2, memory: 8Gi}
          workers:
            cpu: {cpu: 4, memory: 8Gi, max: 10}
