"""The optional parts of a cluster, one module each. `base.py` says what such a module provides."""
