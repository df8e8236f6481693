"""What the user asks for, as frozen and validated models."""

CONFIG_KEY = "ray:environment"
