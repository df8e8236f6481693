"""What the agent does on every node, head or worker: the container, volumes, files and secrets.

It runs from the agent's archive, so its modules import each other by relative names.
"""
