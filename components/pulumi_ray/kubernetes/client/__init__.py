"""The program's own requests to a cluster's API."""
