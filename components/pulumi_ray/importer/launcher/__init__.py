"""From a cluster launcher's YAML."""
