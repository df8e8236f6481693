"""Holds workloads, and what is `existing`, against the live cluster."""
