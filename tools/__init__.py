"""Generators and benchmarks for the project's own use. Not in the wheel."""
