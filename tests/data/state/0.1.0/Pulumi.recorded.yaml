# Every component once. `python -m tools.record_state` deployed this and wrote state.json beside it.
config:
  aws:region: eu-west-1
  ray:environment:
    ray_version: 2.61.0
    tags: {team: ml}
    ports: {gcs: 61379}
    network: {zones: 2, nat: single, flow_logs: true}
    allow:
      dashboard: [10.8.0.0/16]
    ec2:
      clusters:
        train:
          pip: [torch==2.9.1]
          env: {DATASET: s3://example-data/train}
          setup_commands: [mkdir -p "$HOME/checkpoints"]
          iam: {policy_arns: ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]}
          head: {instance_type: m6i.2xlarge, start_params: {num-cpus: 0}}
          workers:
            arm: {instance_type: m7g.large, min: 1, max: 4, ports: {metrics: 61081}}
            fabric: {instance_type: p4d.24xlarge, max: 2, efa: true}
            gpu: {instance_type: g5.12xlarge, max: 8, spot: true, disk_gib: 500}
    kubernetes:
      context: sandbox
      namespace: ray
      volcano: {policy: capacity, reclaim: true}
      queues:
        ml: {deserved: {cpu: 96, gpu: 8}}
        search: {parent: ml, deserved: {cpu: 32, gpu: 2}}
        vision: {parent: ml, deserved: {cpu: 64, gpu: 6}}
      clusters:
        notebooks:
          queue: vision
          pod_monitor: {}
          workers:
            gpu: {cpu: 8, memory: 32Gi, gpu: 1, max: 6}
      jobs:
        reindex:
          queue: search
          entrypoint: python reindex.py
          workers:
            cpu: {cpu: 4, memory: 8Gi, min: 4, max: 4}
      services:
        ranker:
          queue: search
          image: example/ranker:1.4.0
          secret_env:
            HF_TOKEN: {secret: ranker-secrets, key: hf-token}
          expose: internal
          allow: {serve: [10.8.0.0/16]}
          serve_config:
            applications: [{name: ranker, import_path: "ranker:app"}]
          workers:
            cpu: {cpu: 4, memory: 8Gi, min: 2, max: 10}
