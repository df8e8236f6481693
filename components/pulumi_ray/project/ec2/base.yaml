# yaml-language-server: $schema=stack.schema.json
# What dev and prod share. Their own settings are merged over these, and a null there removes one.
ray_version: $ray_version
ec2:
  clusters:
    train:
      head: {instance_type: m6i.large, start_params: {num-cpus: 0}}
      workers:
        cpu: {instance_type: c6i.large, max: 2}
