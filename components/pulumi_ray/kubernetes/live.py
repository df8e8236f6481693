"""The cluster as it is now, for what Pulumi's provider does not tell a program.

Pulumi makes every change but one: see `queue_tree`.
"""

import asyncio
import functools
import json
import os
from collections.abc import Awaitable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.rpc import UNKNOWN
from pulumi.runtime.settings import get_monitor

from pulumi_ray.data import Json, dig
from pulumi_ray.render.access import kubeconfig_content, kubeconfig_file, kubeconfig_text

# What Pulumi's provider creates objects as. It later takes over whatever this manager has written.
MANAGER = "pulumi-kubernetes"

_SETTINGS = ("kubeconfig", "context", "cluster", "render_yaml_to_directory")
_NOT_FOUND, _FORBIDDEN = 404, 403
# Not the event loop's own threads: each resource holds one of those while its transform runs.
_THREADS = ThreadPoolExecutor(8)


class Unanswered(Exception):
    """The cluster could not be asked, or refused."""

    def __init__(self, reason: object, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status

    @property
    def is_forbidden(self) -> bool:
        return self.status == _FORBIDDEN


class LiveCluster:
    """The cluster of a provider, with the same credentials. Nothing connects until it is asked."""

    def __init__(self, settings: pulumi.Input[Mapping[str, Any]]) -> None:
        self._settings = settings

    @classmethod
    def of(
        cls, provider: pulumi.ProviderResource | None, given: Mapping[str, Any] | None = None
    ) -> "LiveCluster | None":
        """`given` are the provider's settings, if they are at hand.

        None in a unit test, and for a provider that was made in another program.
        """
        if isinstance(get_monitor(), MockMonitor):
            return None
        if given:
            return cls(given)
        if provider is None:
            config = pulumi.Config("kubernetes")
            keys = (*_SETTINGS[:-1], "renderYamlToDirectory")
            return cls(dict(zip(_SETTINGS, map(config.get, keys), strict=True)))
        if not vars(provider).keys() >= {*_SETTINGS}:
            return None
        return cls(provider.id.apply(lambda identity: _read_back(provider, identity)))

    async def get(
        self, api_version: str, kind: str, name: str, namespace: str | None = None
    ) -> Json | None:
        """The object, or None if there is none."""
        return await self._ask("GET", api_version, kind, namespace, name)

    async def find(
        self, api_version: str, kind: str, namespace: str | None = None, **selectors: str
    ) -> list[Json]:
        """The objects that match a `label_selector` or a `field_selector`."""
        found = await self._ask("GET", api_version, kind, namespace, None, **selectors)
        return list(dig(found, "items") or [])

    async def patch(self, api_version: str, kind: str, name: str, changes: Json) -> None:
        options = {"content_type": "application/merge-patch+json", "field_manager": MANAGER}
        await self._ask("PATCH", api_version, kind, None, name, body=changes, **options)

    async def _ask(
        self,
        method: str,
        api_version: str,
        kind: str,
        namespace: str | None,
        name: str | None,
        **options: Any,
    ) -> Json | None:
        settings = await known(self._settings)
        if not settings or settings.get("render_yaml_to_directory"):
            return None  # there is no cluster yet, or none at all
        if settings.get("cluster"):
            raise Unanswered("its provider sets `cluster`; name a context instead")

        def ask() -> Json:
            access = kubeconfig_text(settings["kubeconfig"]), settings["context"]
            root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
            plural = _plural(*access, root, kind)
            steps = (root, namespace and f"namespaces/{namespace}", plural, name)
            return _send(*access, method, "/".join(filter(None, steps)), **options)

        try:
            return await asyncio.get_running_loop().run_in_executor(_THREADS, ask)
        except Unanswered as error:
            if error.status != _NOT_FOUND:
                raise
            return None


async def known(value: object) -> Any:
    """The value with its Outputs resolved, or None while one of them is unknown."""
    output = pulumi.Output.from_input(value)
    return await output.future() if await output.is_known() else None


async def _read_back(provider: pulumi.ProviderResource, identity: str) -> Json:
    """A preview cannot tell a setting that is unknown from one that was left out.

    But a provider whose cluster is unknown is made anew, and so has no id yet either.
    """
    if identity == UNKNOWN:
        return {}
    return {key: await known(pulumi.get(provider, key)) for key in _SETTINGS}


def in_background(work: Awaitable[None]) -> None:
    """Pulumi ends a program only once each of its Outputs is known, and reports their errors."""
    pulumi.Output.all(work)


@functools.cache
def _plural(kubeconfig: str | None, context: str | None, root: str, kind: str) -> str:
    for each in _send(kubeconfig, context, "GET", root)["resources"]:
        if each["kind"] == kind and "/" not in each["name"]:
            return str(each["name"])
    raise Unanswered(f"it does not serve {kind}", _NOT_FOUND)


def _send(
    kubeconfig: str | None, context: str | None, method: str, path: str, **options: object
) -> Json:
    try:
        client = _client(kubeconfig, context)
        response = client.request(method, path, serialize=False, _request_timeout=15, **options)
        return dict(json.loads(response.data))
    except Exception as error:  # those of the kubeconfig, its plugins and HTTP share no base class
        summary = getattr(error, "summary", None)
        raise Unanswered(
            summary() if summary else str(error), getattr(error, "status", None)
        ) from None


@functools.cache
def _client(kubeconfig: str | None, context: str | None) -> Any:
    # Slow to import, and most previews ask nothing.
    from kubernetes import client, config, dynamic

    settings = client.Configuration()
    settings.retries = False
    options = {"context": context, "client_configuration": settings, "persist_config": False}
    ambient = os.environ.get("KUBECONFIG")
    if content := kubeconfig_content(kubeconfig):
        config.load_kube_config_from_dict(content, **options)
    elif kubeconfig and not kubeconfig_file(kubeconfig) and kubeconfig != ambient:
        raise ValueError("its kubeconfig is neither a file, nor valid JSON or YAML")
    elif kubeconfig or ambient or Path("~/.kube/config").expanduser().exists():
        config.load_kube_config(kubeconfig or ambient, **options)
    else:
        config.load_incluster_config(settings)
    # Its own discovery would keep a cache in a folder that all users share.
    return dynamic.DynamicClient(client.ApiClient(settings), discoverer=lambda *_: None)
