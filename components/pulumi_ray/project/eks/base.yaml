# yaml-language-server: $schema=stack.schema.json
# What dev and prod share. Their own settings are merged over these, and a null there removes one.
ray_version: $ray_version
kubernetes:
  eks:
    version: $eks_version
    # Who may reach the cluster's API. Include everyone who deploys, previews or connects.
    api_access: $api_access
  namespace: ray
  clusters:
    train:
      head: {start_params: {num-cpus: 0}}
      workers:
        cpu: {cpu: 2, memory: 4Gi, max: 2}
