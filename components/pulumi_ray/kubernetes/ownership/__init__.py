"""Which stack owns an object, and who else uses it."""
