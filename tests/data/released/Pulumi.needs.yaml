# Workloads for which release 0.2.0 inferred nothing. 0.2.0.yaml holds what it rendered for them.
config:
  ray:environment:
    ray_version: 2.61.0
    tags: {team: vision}
    kubernetes:
      clusters:
        a:
          workers: &workers
            gpu:
              gpu: 1
              max: 2
              instance_types: [g5.2xlarge]
              resources: {slots: 2}
              volumes:
                results: {mount_path: /results, source: {persistentVolumeClaim: {claimName: results}}}
      jobs:
        b: {entrypoint: python train.py, workers: *workers}
      services:
        c:
          workers: *workers
          serve_config:
            grpc_options: {grpc_servicer_functions: [scores_pb2_grpc.add_ScoresServicer_to_server]}
            applications: [{name: scores, import_path: "scores:app"}]
