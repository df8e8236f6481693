"""From the `ports` settings to `ray start` flags, firewall rules and addresses."""
