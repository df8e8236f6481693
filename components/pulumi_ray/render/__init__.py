"""From a spec to start flags, firewall rules, probes, cluster YAML, user data and manifests."""
