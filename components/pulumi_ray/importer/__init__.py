"""Converts launcher YAML and manifests to the settings that render them.

A value that has a setting of its own is read into that setting. The result is rendered, and
whatever else the original says goes into the overrides, so an unknown field is not lost.
"""
