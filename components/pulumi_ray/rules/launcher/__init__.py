"""Rules for a cluster launcher's YAML."""
