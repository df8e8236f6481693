# yaml-language-server: $schema=stack.schema.json
config:
  ray:environment:
    extends: base.yaml
    tags: {environment: dev}
    kubernetes:
      namespace: ray-dev
      queues:
        ray-dev: {existing: true}
      clusters:
        train:
          queue: ray-dev
