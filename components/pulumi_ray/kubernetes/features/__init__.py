"""The optional parts of a workload, one module each."""
