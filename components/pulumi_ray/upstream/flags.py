"""The flags of `ray start`. A test holds them against the installed Ray's."""

from typing import Literal

Kind = Literal["switch", "integer", "number", "boolean", "json", "text"]

_FLAGS: dict[Kind, str] = {
    "switch": """block disable-usage-stats enable-object-reconstruction enable-resource-isolation
        head no-monitor no-redirect-output ray-debugger-external verbose""",
    "integer": """dashboard-agent-grpc-port dashboard-agent-listen-port dashboard-port
        max-worker-port memory metrics-export-port min-worker-port node-manager-port num-cpus
        num-gpus object-manager-port object-store-memory port ray-client-server-port
        runtime-env-agent-port system-reserved-memory""",
    "number": "system-reserved-cpu",
    "boolean": "include-dashboard include-log-monitor",
    "json": "resources system-config",
    "text": """address autoscaling-config cgroup-path dashboard-host labels labels-file log-color
        log-style node-ip-address node-name object-spilling-directory plasma-directory
        proxy-server-url redis-password redis-shard-ports redis-username temp-dir
        tracing-startup-hook worker-port-list""",
}
FLAGS = {name: kind for kind, names in _FLAGS.items() for name in names.split()}
# Flags that Ray had once, and that no supported version has.
RETIRED_FLAGS = (
    "dashboard-grpc-port",
    "gcs-server-port",
    "plasma-store-socket-name",
    "raylet-socket-name",
    "redis-max-memory",
    "storage",
)
# These take true or false as a value. Other boolean flags are given bare or left out.
VALUED_BOOLEANS = ("include-dashboard", "include-log-monitor", "log-color")
# On EC2 Ray takes these from the node type's resources, whatever the flags say.
RESOURCE_FLAGS = {
    "num-cpus": "CPU",
    "num-gpus": "GPU",
    "memory": "memory",
    "object-store-memory": "object_store_memory",
}
