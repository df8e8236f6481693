"""Finds and reads the logs of a job, a service, a node's setup or the autoscaler."""
