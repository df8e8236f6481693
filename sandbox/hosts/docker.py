"""Debian's Docker as a layer of the machine image, and a stand-in for ECR to pull from."""

import hashlib
import json
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any

from sandbox.hosts.network import ECR, RELAY, Network
from sandbox.namespaces import socket_in
from sandbox.tools import cached, debian_files
from sandbox.web import QuietHandler, serving

_PACKAGES = ("docker.io", "containerd", "runc", "tini")
# The host may not change the kernel's settings, and its containers use its own network.
_DAEMON = {
    "bridge": "none",
    **dict.fromkeys(["iptables", "ip-forward", "ip-masq"], False),
    "insecure-registries": [ECR],
}
_FILES = {
    "etc/docker/daemon.json": json.dumps(_DAEMON),
    "etc/systemd/system/docker.socket.d/sandbox.conf": "[Socket]\nSocketGroup=root\n",
}
_KIND = "application/vnd.docker"
_MANIFEST = f"{_KIND}.distribution.manifest.v2+json"


def layer() -> Path:
    def build(root: Path) -> None:
        for folder in ("usr", "lib", "sbin"):  # in the image, the last two are links into /usr
            if (source := debian_files(*_PACKAGES) / folder).exists():
                target = root / "usr" / folder.removeprefix("usr")
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        for name, text in _FILES.items():
            (root / name).parent.mkdir(parents=True)
            (root / name).write_text(text)

    return cached("host-docker", (*_PACKAGES, *_FILES.values()), build)


def list_in_ecr(ecr: Any, name: str, architecture: str = "amd64") -> None:
    """Makes ECR's API know an image such as `train:1`, with an index that has one platform."""
    repository, tag = name.split(":")
    with suppress(ecr.exceptions.RepositoryAlreadyExistsException):
        ecr.create_repository(repositoryName=repository)
    manifest = {"schemaVersion": 2, "mediaType": _MANIFEST, "layers": [], "annotations": {"": name}}
    image = ecr.put_image(repositoryName=repository, imageManifest=json.dumps(manifest))["image"]
    entry = {"digest": image["imageId"]["imageDigest"], "platform": {"architecture": architecture}}
    kind = f"{_KIND}.distribution.manifest.list.v2+json"
    index = {"schemaVersion": 2, "mediaType": kind, "manifests": [entry]}
    ecr.put_image(repositoryName=repository, imageManifest=json.dumps(index), imageTag=tag)


@contextmanager
def registry(network: Network, token: str, name: str, archive: Path) -> Iterator[None]:
    """Serves one archive of `docker save` as `name`, over HTTP, to whoever has ECR's token."""
    repository, tag = name.split(":")
    with tarfile.open(archive) as saved:
        config, files = saved.getmember("config.json"), saved.getmember("layer.tar")
        text = saved.extractfile(config).read()  # type: ignore[union-attr]
    (files_digest,) = json.loads(text)["rootfs"]["diff_ids"]
    blobs = {_digest(text): config, files_digest: files}
    config_entry, layer_entry = (
        {"mediaType": f"{_KIND}.{kind}", "size": blobs[digest].size, "digest": digest}
        for digest, kind in zip(
            blobs, ["container.image.v1+json", "image.rootfs.diff.tar"], strict=True
        )
    )
    manifest = json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": _MANIFEST,
            "config": config_entry,
            "layers": [layer_entry],
        }
    ).encode()
    manifests = [
        f"/v2/{repository}/manifests/{reference}" for reference in (tag, _digest(manifest))
    ]

    class Handler(QuietHandler):
        def do_GET(self) -> None:
            if self.headers["Authorization"] != f"Basic {token}":
                self._begin(401, 0)
            elif self.path in ("/v2/", *manifests):
                self._begin(200, len(manifest))
                self.wfile.write(manifest if self.command == "GET" else b"")
            elif blob := blobs.get(self.path.removeprefix(f"/v2/{repository}/blobs/")):
                self._begin(200, blob.size)
                with archive.open("rb") as file, suppress(ConnectionError):
                    self.connection.sendfile(file, blob.offset_data, blob.size)
            else:
                self._begin(404, 0)

        do_HEAD = do_GET

        def _begin(self, status: int, size: int) -> None:
            self.send_response(status)
            self.send_header("Content-Length", str(size))
            self.send_header("Content-Type", _MANIFEST)
            self.send_header("Docker-Content-Digest", _digest(manifest))
            self.send_header("WWW-Authenticate", 'Basic realm="ecr"')
            self.end_headers()

    server = ThreadingHTTPServer((RELAY[0], 80), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = socket_in(network.namespace)
    server.socket.bind(server.server_address)
    server.server_activate()
    with serving(server):
        yield


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
