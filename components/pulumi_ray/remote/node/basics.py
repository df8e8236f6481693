"""A node's own files, its clients of AWS, and how it fails."""

import json
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

# What the node has put in its container, or else on its host: the user's files, and `env`.
PLACED, COPIED_ENV = "placed.json", "env.json"


class Failure(Exception):
    """Its text is all that the user needs."""


def in_ray_home(name: str) -> Path:
    return Path.home() / ".ray" / name


def saved(name: str) -> Any:
    file = in_ray_home(name)
    return json.loads(file.read_bytes()) if file.exists() else {}


def save(name: str, value: object) -> None:
    draft = in_ray_home(f"{name}.draft")
    draft.write_text(json.dumps(value))
    draft.replace(in_ray_home(name))


def client(service: str, region: str) -> Any:
    """Many workers may start at once, and AWS then throttles them."""
    patience = Config(connect_timeout=5, retries={"mode": "standard", "max_attempts": 8})
    return boto3.client(service, region, config=patience)
