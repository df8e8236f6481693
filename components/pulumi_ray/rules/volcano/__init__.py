"""Rules for Volcano's queues, and for the workloads in them."""
