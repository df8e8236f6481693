"""Converts KubeRay and Volcano manifests."""
