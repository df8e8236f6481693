"""Readers of launcher YAML, manifests and `ray start` lines. They take data of any shape."""
