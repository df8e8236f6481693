"""The Lambda of an EC2 cluster."""
