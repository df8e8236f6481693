"""The keys in a cluster's bucket."""

CLUSTER_YAML = "cluster.yaml"
# A zip archive, which Python runs under any name. Every head fetches it by this one.
AGENT = "agent.py"
STATUS = "status.json"
# While this key exists, no subnet is closed. It is set when a cluster leaves its network's care.
NONE_CLOSED = "closed/none"


def files_key(name: str) -> str:
    """One entry of `files`, as a zip archive."""
    return f"files/{name}"


def closed_subnet_key(subnet: str) -> str:
    """While this key exists, no worker is launched into the subnet."""
    return f"closed/{subnet}"
