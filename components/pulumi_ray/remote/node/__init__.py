"""What the agent does on every node, head or worker: the container, volumes, files and secrets."""
