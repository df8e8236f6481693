# Valid, and between them with every field. What must be imported is in Python or in Ray.
serve:
- proxy_location: EveryNode
  target_capacity: 50
  config_id: first
  http_options:
    host: 0.0.0.0
    port: 8000
    root_path: /api
    request_timeout_s: 30
    keep_alive_timeout_s: 75
    ssl_keyfile: /tls/key
    ssl_certfile: /tls/cert
    ssl_keyfile_password: word
    ssl_ca_certs: /tls/ca
  grpc_options: {port: 9001, grpc_servicer_functions: [a.add], request_timeout_s: 5, enable_reflection: false}
  controller_options: {runtime_env: {env_vars: {LEVEL: low}}}
  tracing_config: {enabled: true, exporter_import_path: "a:exporter", sampling_ratio: 0.5}
  logging_config:
    encoding: JSON
    log_level: DEBUG
    logs_dir: /logs
    enable_access_log: false
    additional_log_standard_attrs: [name]
  applications:
  - {name: quotes, route_prefix: /quotes, import_path: "quotes:app", args: {size: 2}}
  - {import_path: home.app, external_scaler_enabled: true, logging_config: {log_level: 30}}
- applications:
  - import_path: "quotes:app"
    autoscaling_policy: {policy_function: "colorsys:rgb_to_hsv", policy_kwargs: {step: 1}}
    runtime_env: {working_dir: "s3://code/quotes.zip", pip: [numpy], env_vars: {LEVEL: low}}
    deployments:
    - name: Pricer
      num_replicas: 2
      max_ongoing_requests: 8
      max_queued_requests: 20
      max_replicas_per_node: 2
      backpressure_config: {status_code: 429, retry_after_s: 2}
      user_config: {rate: 3}
      graceful_shutdown_wait_loop_s: 3
      graceful_shutdown_timeout_s: 30
      health_check_period_s: 5
      health_check_timeout_s: 20
      rolling_update_percentage: 0.5
      max_surge_percent: 20
      logging_config: {encoding: TEXT}
      ray_actor_options:
        num_cpus: 0.5
        num_gpus: 1
        memory: 1000000
        resources: {licence: 1, TPU: 4}
        accelerator_type: L4
        label_selector: {zone: "in(a,b)"}
        fallback_strategy: [{label_selector: {zone: c}}]
        runtime_env: {py_modules: ["gs://code/tools.whl"], env_vars: {LEVEL: high}}
- applications:
  - import_path: "quotes:app"
    deployments:
    - name: Pricer
      autoscaling_config:
        min_replicas: 2
        initial_replicas: 3
        max_replicas: 4
        target_ongoing_requests: 3
        metrics_interval_s: 5
        look_back_period_s: 20
        smoothing_factor: 2
        upscale_smoothing_factor: 2
        downscale_smoothing_factor: 2
        upscaling_factor: 2
        downscaling_factor: 2
        upscale_delay_s: 10
        downscale_delay_s: 60
        downscale_to_zero_delay_s: 90
        aggregation_function: max
        policy: {policy_function: "colorsys:rgb_to_hsv"}
      ray_actor_options: {num_cpus: 1}
      placement_group_bundles: [{CPU: 1}, {GPU: 1}]
      placement_group_strategy: SPREAD
      placement_group_bundle_label_selector: [{zone: a}]
- applications:
  - import_path: "quotes:app"
    deployments:
    - name: Pricer
      num_replicas: auto
      autoscaling_config: {min_replicas: 2, max_replicas: 6}
      gang_scheduling_config: {gang_size: 2, gang_placement_strategy: SPREAD, runtime_failure_policy: RESTART_GANG}
      deployment_actors:
      - {name: cache, actor_class: "a:Cache", init_args: [1], init_kwargs: {size: 2}, actor_options: {num_cpus: 0}}
      request_router_config:
        request_router_class: "colorsys:rgb_to_hsv"
        request_router_kwargs: {spread: 2}
        request_routing_stats_period_s: 5
        request_routing_stats_timeout_s: 20
        initial_backoff_s: 1
        backoff_multiplier: 3
        max_backoff_s: 9
job:
- working_dir: https://files.example.com/code.zip
  py_modules: ["s3://code/tools.whl", "local:///opt/tools"]
  excludes: [data]
  env_vars: {LEVEL: low}
  pip: {packages: [numpy], pip_check: true, pip_version: "==25.0", pip_install_options: [--no-deps]}
  config: {setup_timeout_seconds: 60, eager_install: false, log_files: [setup.log]}
  preload_modules: [numpy.linalg]
- uv: {packages: [numpy], uv_check: true, uv_version: "==0.9.0", uv_pip_install_options: [--no-deps]}
  py_executable: uv run
  worker_process_setup_hook: hooks.set_up
  java_jars: ["s3://code/tools.zip"]
  nsight: default
- {conda: {dependencies: [numpy]}, rocprof_sys: default}
- {image_uri: "example/worker:1", env_vars: {LEVEL: low}}
- container: {image: "example/worker:1", worker_path: /worker.py, run_options: [--rm]}
