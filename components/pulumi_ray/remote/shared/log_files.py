"""The files that the agent adds to Ray's logs on the head."""


def worker_setup(group: str, instance: str) -> str:
    """Return the name of the file with a worker's setup output. It outlives the worker."""
    return f"setup-{group}-{instance}.log"
