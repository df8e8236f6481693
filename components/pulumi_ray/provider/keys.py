"""The two spellings of a key: `rayVersion` in Pulumi's schema, and `ray_version` in Python."""

import re


def to_camel_case(key: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), key)


def to_snake_case(key: str) -> str:
    return re.sub("[A-Z]", lambda match: f"_{match[0].lower()}", key)
