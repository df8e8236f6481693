"""The images that the sandbox builds, as archives in the format of `docker save`."""

import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sandbox.hosts.image import debian, install_python
from sandbox.tools import cached, debian_files

PAUSE = "sandbox/pause:1"

_ARCHIVE = "image.tar"
_PINS = {"2.51.1": ["protobuf<7"]}  # its Serve reads a field that protobuf 7 removed
_UNUSED = ("dev/", "usr/share/doc/", "usr/share/locale/", "usr/share/man/", "var/lib/apt/")
_REPLACED = ("etc/passwd",)  # Docker refuses a layer that has a path twice
_RAY_ENV = {
    "PATH": "/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/home/ray",
    "LANG": "C.UTF-8",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # it reports even that it is off
}


def pause_image() -> Path:
    def build(folder: Path) -> None:
        (busybox,) = debian_files("busybox-static").glob("**/bin/busybox")
        command = {"Entrypoint": ["/busybox", "sleep", str(2**31 - 1)]}
        _save(folder, [PAUSE], command, lambda layer: layer.add(busybox, "busybox"))

    return cached("image-pause", (PAUSE,), build) / _ARCHIVE


def ray_image(version: str) -> Path:
    """A stand-in for Ray's image, under two of its tags: Debian, Python 3.12 and real Ray."""
    requirements = (f"ray[serve]=={version}", *_PINS.get(version, ()))

    def build(folder: Path) -> None:
        root = folder / "root"
        install_python(root, *requirements)

        def fill(layer: tarfile.TarFile) -> None:
            left_out = (*_UNUSED, *_REPLACED)
            layer.add(debian(), "", filter=lambda f: None if f.name.startswith(left_out) else f)
            layer.add(root / "opt/python", "opt/python")
            home = tarfile.TarInfo("home/ray")
            home.type, home.uid, home.mode = tarfile.DIRTYPE, 1000, 0o755
            layer.addfile(home)
            _add(
                layer,
                "etc/passwd",
                b"root:x:0:0::/root:/bin/sh\nray:x:1000:100::/home/ray:/bin/sh\n",
            )

        config = {
            "User": "ray",
            "WorkingDir": _RAY_ENV["HOME"],
            "Env": [f"{name}={value}" for name, value in _RAY_ENV.items()],
        }
        tags = [f"rayproject/ray:{version}-py312{suffix}" for suffix in ("", "-cpu")]
        _save(folder, tags, config, fill)

    return cached("image-ray", (*requirements, *_REPLACED), build) / _ARCHIVE


def _save(
    folder: Path,
    tags: Sequence[str],
    config: dict[str, Any],
    fill: Callable[[tarfile.TarFile], None],
) -> None:
    folder.mkdir(exist_ok=True)
    layer, digest = folder / "layer.tar", hashlib.sha256()
    with tarfile.open(layer, "w") as files:
        fill(files)
    with layer.open("rb") as content:
        while chunk := content.read(2**20):
            digest.update(chunk)
    image = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest.hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": tags, "Layers": [layer.name]}]
    with tarfile.open(folder / _ARCHIVE, "w") as archive:
        _add(archive, "manifest.json", json.dumps(manifest).encode())
        _add(archive, "config.json", json.dumps(image).encode())
        archive.add(layer, layer.name)
    layer.unlink()


def _add(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    archive.addfile(entry, io.BytesIO(content))
