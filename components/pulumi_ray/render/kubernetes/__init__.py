"""Manifests and Helm values."""
