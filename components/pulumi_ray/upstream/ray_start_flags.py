"""The flags of `ray start`."""

from pulumi_ray.upstream.ray_schema import RAY_SCHEMA

# The type of each: switch, integer, number, boolean, json or text. Ray parses --resources itself.
FLAGS: dict[str, str] = RAY_SCHEMA["start_flags"] | {"resources": "json"}
# Flags that Ray had once, and that no supported version has.
RETIRED_FLAGS = (
    "dashboard-grpc-port",
    "gcs-server-port",
    "plasma-store-socket-name",
    "raylet-socket-name",
    "redis-max-memory",
    "storage",
)
# Findings end up in CI logs, so these values are never quoted.
PRIVATE_FLAGS = ("redis-password", "system-config")
# These take true or false as a value. Other boolean flags are given bare or left out.
VALUED_BOOLEANS = ("include-dashboard", "include-log-monitor", "log-color")
# On EC2 Ray takes these from the node type's resources, whatever the flags say.
RESOURCE_FLAGS = {
    "num-cpus": "CPU",
    "num-gpus": "GPU",
    "memory": "memory",
    "object-store-memory": "object_store_memory",
}
SMALLEST_OBJECT_STORE = 75 * 2**20
