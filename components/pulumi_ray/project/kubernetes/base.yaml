# yaml-language-server: $schema=stack.schema.json
# What dev and prod share. Their own settings are merged over these, and a null there removes one.
ray_version: $ray_version
kubernetes:
  context: $context
  # The stack `platform` installs these.
  operator: {existing: true}
  volcano: {existing: true}
  clusters:
    train:
      head: {cpu: 500m, start_params: {num-cpus: 0}}
      workers:
        cpu: {cpu: 500m, memory: 2Gi, max: 2}
