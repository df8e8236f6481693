"""The VPC and the security groups."""
