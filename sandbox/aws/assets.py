"""Pulumi's assets and archives, as the files that Terraform expects."""

import io
import os
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sandbox.plugin import SIGNATURE, PluginError

_ASSET, _ARCHIVE = "c44067f5952c0a294b673a41bacd8c17", "0def7320c3a5731c473e5ecbe6d01bc7"


def is_asset(value: Any) -> bool:
    return isinstance(value, dict) and value.get(SIGNATURE) in (_ASSET, _ARCHIVE)


def path_of(asset: dict[str, Any]) -> Path:
    """A path that changes exactly when the content does, which is how Terraform sees an edit."""
    return Path(tempfile.gettempdir(), f"pulumi-asset-{asset['hash']}")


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
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in _members(asset):
            archive.writestr(zipfile.ZipInfo(os.path.normpath(name)), content)
    return buffer.getvalue()


def _members(archive: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    if archive.get("uri"):
        raise PluginError("the sandbox does not fetch remote archives")
    if not archive.get("path"):
        for name, member in archive.get("assets", {}).items():
            if member[SIGNATURE] == _ASSET:
                yield name, _content(member)
            else:
                yield from ((f"{name}/{inner}", content) for inner, content in _members(member))
    elif (root := Path(archive["path"])).is_dir():
        for file in sorted(filter(Path.is_file, root.rglob("*"))):
            yield str(file.relative_to(root)), file.read_bytes()
    else:
        with zipfile.ZipFile(root) as packed:
            yield from ((n, packed.read(n)) for n in packed.namelist() if not n.endswith("/"))
