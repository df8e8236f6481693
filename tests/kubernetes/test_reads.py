"""Reads of a cluster, against a small server on loopback."""

import asyncio
import base64
import json
import threading
import time
from collections.abc import Iterator
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any

import pytest
from kubernetes.config import kube_config

from pulumi_ray.core.data import Json
from pulumi_ray.kubernetes.client.reads import get_with_kubeconfig
from sandbox.web import QuietHandler, serving, use_tls


class Empty(QuietHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


@pytest.fixture
def kubeconfig() -> Iterator[str]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Empty)
    authority = use_tls(server)
    with serving(server):
        cluster = {
            "server": f"https://127.0.0.1:{server.server_port}",
            "certificate-authority-data": base64.b64encode(authority).decode(),
        }
        yield json.dumps(
            {
                "current-context": "own",
                "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
                "clusters": [{"name": "own", "cluster": cluster}],
                "users": [{"name": "own", "user": {"token": "made-up"}}],
            }
        )


def test_first_reads_at_once_all_find_the_certificate_written(
    kubeconfig: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    """The client shares a certificate's temporary file between threads before it has filled it."""
    is_writing = threading.Event()

    def slow_open(name: str, mode: str = "r") -> IO[Any]:
        is_writing.set()
        time.sleep(0.3)
        return Path(name).open(mode)

    async def read_twice() -> list[Json]:
        first = asyncio.ensure_future(get_with_kubeconfig(kubeconfig, "/api"))
        assert await asyncio.to_thread(is_writing.wait, 30)
        return [await get_with_kubeconfig(kubeconfig, "/api"), await first]

    monkeypatch.setattr(kube_config, "open", slow_open, raising=False)
    assert asyncio.run(read_twice()) == [{}, {}]
