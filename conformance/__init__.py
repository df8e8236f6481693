"""Drives the product as a user would, on a real cluster. See docs/conformance.md."""
