"""Converts the cluster YAML of `ray up`."""
