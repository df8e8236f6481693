"""Real programs that the caller supplies, since no package source of the sandbox has them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from sandbox.tools import UnavailableError
from sandbox.web import QuietHandler, serving


@dataclass(frozen=True)
class Supplied:
    """Each is named by a variable: `images` by SANDBOX_IMAGES, and so on."""

    images: Path | None = None
    """A folder of image archives (*.tar), for the node."""
    pulumi: Path | None = None
    """The Pulumi CLI, with its Python language host beside it."""
    kubernetes_plugin: Path | None = None
    """pulumi-resource-kubernetes."""
    helm_repository: Path | None = None
    """A folder with both charts and an index.yaml whose addresses are relative."""
    policy_enforcer: Path | None = None
    """kube-network-policies, which the node then runs."""
    karpenter: Path | None = None
    """A folder with Karpenter on its simulated provider, and KWOK. See docs/conformance.md."""

    @classmethod
    def from_environment(cls) -> "Supplied":
        paths = {}
        for field in fields(cls):
            variable = f"SANDBOX_{field.name.upper()}"
            if value := os.environ.get(variable):
                paths[field.name] = path = Path(value).absolute()
                if not path.exists():
                    raise UnavailableError(f"{variable} names {path}, which does not exist")
        return cls(**paths)

    @property
    def runs_operators(self) -> bool:
        """Whether KubeRay and Volcano can really be installed on the sandbox's node."""
        return bool(self.images and self.kubernetes_plugin and self.helm_repository)

    @contextmanager
    def chart_settings(self) -> Iterator[dict[str, Any]]:
        """Serve the charts on loopback, and give the `kubernetes` settings that use them."""
        if not self.helm_repository:
            yield {}
            return
        handler = partial(_Files, directory=str(self.helm_repository))
        with serving(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as server:
            chart = {"repository": f"http://127.0.0.1:{server.server_port}"}
            loaded = {"basic": {"image_pull_policy": "IfNotPresent"}}  # Volcano's is Always
            yield {"operator": chart, "volcano": {**chart, "values": loaded}}


class _Files(QuietHandler, SimpleHTTPRequestHandler): ...
