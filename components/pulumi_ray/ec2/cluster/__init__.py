"""A cluster: its head, its cluster YAML and its Lambda function."""
