"""A whole environment: every subject's settings, validated and declared together."""
