"""The optional parts of a cluster, one module each."""
