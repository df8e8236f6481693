"""Clusters that are up, as the commands see them, and AWS's prices."""
