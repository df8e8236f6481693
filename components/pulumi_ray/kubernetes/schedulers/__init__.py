"""The schedulers that workloads can run under."""
