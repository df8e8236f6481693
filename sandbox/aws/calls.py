"""AWS calls, and the files in which moto's process keeps them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

ACCOUNT = "123456789012"


@dataclass(frozen=True)
class Call:
    """A request, and what the account held just before it was served."""

    action: str  # as IAM names it, such as "s3:GetObject"
    params: dict[str, Any] = field(default_factory=dict)  # as boto3 names them
    resource_tags: dict[str, dict[str, str]] = field(default_factory=dict)  # by EC2 id
    passed_role: str | None = None  # the ARN of the role in a launch's instance profile
    region: str = "eu-west-1"
    account: str = ACCOUNT


def append(folder: Path, access_key: str, call: Call) -> None:
    with _file(folder, access_key).open(
        "ab", buffering=0
    ) as file:  # one write, so lines stay whole
        file.write(json.dumps(asdict(call), default=str).encode() + b"\n")


def read(folder: Path, access_key: str) -> list[Call]:
    file = _file(folder, access_key)
    *lines, _unfinished = file.read_text().split("\n") if file.exists() else [""]
    return [Call(**json.loads(line)) for line in lines]


def _file(folder: Path, access_key: str) -> Path:
    return folder / f"{quote(access_key, safe='')}.jsonl"
