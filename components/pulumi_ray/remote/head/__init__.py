"""The agent on an EC2 head, and the scripts and units that start it.

All that the agent does is stated in the cluster YAML. It runs from an archive, under another
package name, so its modules import each other by relative names.
"""
