"""The keys of a cluster launcher's YAML. A test holds them against the installed Ray's schema."""


def _table(**keys_by_type: str) -> dict[str, str]:
    return {key: kind for kind, keys in keys_by_type.items() for key in keys.split()}


# The types are those of Ray's ray-schema.json.
TOP_KEYS = _table(
    string="auth_mode cluster_name head_node_type",
    integer="max_workers",
    number="idle_timeout_minutes upscaling_speed",
    boolean="file_mounts_sync_continuously",
    anything="no_restart",
    object="auth available_node_types docker file_mounts metadata provider",
    array="""cluster_synced_files rsync_exclude rsync_filter initialization_commands setup_commands
        head_setup_commands worker_setup_commands head_start_ray_commands
        worker_start_ray_commands""",
)
AUTH_KEYS = _table(
    string="ssh_private_key ssh_proxy_command ssh_public_key ssh_user",
    boolean="ssh_proxy_use_node_id",
)
DOCKER_KEYS = _table(
    string="container_name head_image image worker_image",
    boolean="""disable_automatic_runtime_detection disable_shm_size_detection pull_before_run
        use_podman""",
    array="head_run_options run_options worker_run_options",
)
NODE_TYPE_KEYS = _table(
    integer="max_workers min_workers priority",
    number="idle_timeout_s",
    object="docker labels node_config resources",
    array="initialization_commands worker_setup_commands",
)
NODE_DOCKER_KEYS = _table(
    string="worker_image", boolean="pull_before_run", array="worker_run_options"
)
NOT_NEGATIVE = ("idle_timeout_minutes", "max_workers", "upscaling_speed")
AUTH_MODES = ("token", "disabled")
