"""The agent on an EC2 head, and the scripts and units that start it.

All that the agent does is stated in the cluster YAML. It runs as the package `head` in an archive,
so its modules import each other by relative names.
"""
