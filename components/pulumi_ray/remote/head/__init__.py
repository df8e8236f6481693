"""The agent on an EC2 head, and the scripts and units that start it.

The cluster YAML states all that the agent does.
"""
