"""Pulumi's assets and archives, as the files that Terraform expects."""

import hashlib
import io
import json
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from sandbox.plugin import SIGNATURE, PluginError

_ASSET, _ARCHIVE = "c44067f5952c0a294b673a41bacd8c17", "0def7320c3a5731c473e5ecbe6d01bc7"


def is_asset(value: Any) -> bool:
    return isinstance(value, dict) and value.get(SIGNATURE) in (_ASSET, _ARCHIVE)


def with_hashes(value: Any) -> Any:
    """Returns the value with a hash in every asset and archive. `Diff` is given nothing else.

    The engine hashes a program's assets, but Pulumi 3.125 does not hash those that a transform
    returns. Its hash of an archive is replaced, so that adding a transform changes no path.
    """
    if not isinstance(value, dict):
        return value
    if is_asset(value):
        return value | {"hash": _digest(value)}
    return {key: with_hashes(item) for key, item in value.items()}


def path_of(asset: dict[str, Any]) -> Path:
    """A path that changes exactly when the content does, which is how Terraform sees an edit."""
    return Path(tempfile.gettempdir(), f"pulumi-asset-{asset['hash']}")


def _digest(asset: dict[str, Any]) -> str:
    if asset[SIGNATURE] == _ASSET:
        return hashlib.sha256(_content(asset)).hexdigest()
    members = {name: _digest(member) for name, member in asset.get("assets", {}).items()}
    return hashlib.sha256(json.dumps(members, sort_keys=True).encode()).hexdigest()


def write(asset: dict[str, Any]) -> None:
    with tempfile.NamedTemporaryFile(delete=False) as file:
        file.write(_content(asset))
    Path(file.name).replace(path_of(asset))


def _content(asset: dict[str, Any]) -> bytes:
    if asset.get("uri"):
        raise PluginError("the sandbox does not fetch remote assets")
    if asset[SIGNATURE] == _ASSET:
        path = asset.get("path")
        return Path(path).read_bytes() if path else str(asset.get("text", "")).encode()
    members = asset.get("assets", {})
    if asset.get("path") or any(member[SIGNATURE] != _ASSET for member in members.values()):
        raise PluginError("the sandbox packs only an AssetArchive of assets")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(os.path.normpath(name)), _content(member))
    return buffer.getvalue()
