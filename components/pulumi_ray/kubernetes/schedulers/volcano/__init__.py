"""Volcano and its queues."""
