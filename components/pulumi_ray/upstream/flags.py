"""The flags of `ray start`. A test holds them against the installed Ray's."""

from typing import Literal

from pulumi_ray.upstream.listeners import LISTENERS

FlagType = Literal["switch", "integer", "number", "boolean", "json", "text"]

_FLAGS: dict[FlagType, str] = {
    "switch": """block disable-usage-stats enable-object-reconstruction enable-resource-isolation
        head no-monitor no-redirect-output ray-debugger-external verbose""",
    "integer": """max-worker-port memory min-worker-port num-cpus num-gpus object-store-memory
        system-reserved-memory""",
    "number": "system-reserved-cpu",
    "boolean": "include-dashboard include-log-monitor",
    "json": "resources system-config",
    "text": """address autoscaling-config cgroup-path dashboard-host labels labels-file log-color
        log-style node-ip-address node-name object-spilling-directory plasma-directory
        proxy-server-url redis-password redis-shard-ports redis-username temp-dir
        tracing-startup-hook worker-port-list""",
}
FLAGS = {name: kind for kind, names in _FLAGS.items() for name in names.split()}
FLAGS |= {each.flag: "integer" for each in LISTENERS.values() if each.flag}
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
