"""Turns launcher YAML and manifests into the settings that render them.

What has a field of its own is read into that field. The result is rendered, and whatever the
original says besides goes into the overrides, so a field that is unknown here is not lost.
"""
