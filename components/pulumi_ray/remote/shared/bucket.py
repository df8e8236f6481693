"""The keys in a cluster's bucket."""

CLUSTER_YAML = "cluster.yaml"
# A zip archive, which Python runs under any name. Every head fetches it by this name.
AGENT = "agent.py"
STATUS = "status.json"
# While this key exists, no subnet is closed. It is set when a cluster stops owning its subnets.
NONE_CLOSED = "closed/none"


def files_key(name: str) -> str:
    """Return the key of the zip archive for one entry of `files`."""
    return f"files/{name}"


def closed_subnet_key(subnet: str) -> str:
    """Return the key that, while it exists, keeps new workers out of the subnet."""
    return f"closed/{subnet}"
