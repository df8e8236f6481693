"""Rules for KubeRay's objects."""
