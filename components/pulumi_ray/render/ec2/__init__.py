"""Cluster YAML, user data, security group rules and IAM policies."""
