"""Reads the cluster as it is now, for what Pulumi's provider does not tell a program."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import pulumi

from pulumi_ray.core.data import Json, dig
from pulumi_ray.kubernetes.client import api
from pulumi_ray.kubernetes.client.api import NOT_FOUND, Access, path_of
from pulumi_ray.kubernetes.client.api import ApiError as ApiError
from pulumi_ray.kubernetes.client.kubeconfig import kubeconfig_text
from pulumi_ray.kubernetes.client.provider import provider_settings
from pulumi_ray.runtime.engine import in_thread
from pulumi_ray.runtime.reporting import UpdateError

# The field manager with which Pulumi's provider creates objects. It later takes over their fields.
MANAGER = "pulumi-kubernetes"
PAUSE_SECONDS = (1, 2)  # before each retry of a read
_ONLY_METADATA = "json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Address(NamedTuple):
    api_version: str
    kind: str
    name: str
    namespace: str | None = None

    @classmethod
    def of(cls, api_version: str, kind: str, obj: Json) -> "Address":
        return cls(api_version, kind, obj["metadata"]["name"], obj["metadata"].get("namespace"))

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace + '/' if self.namespace else ''}{self.name}"


class LiveCluster:
    """The cluster of a provider, with the same credentials. Nothing connects until it is asked.

    It looks empty while a preview has yet to learn the provider's settings, and if the provider
    only renders YAML.
    """

    def __init__(self, provider: pulumi.ProviderResource | None) -> None:
        self.provider = provider

    async def access(self) -> Access | None:
        """Returns how to connect, or None if there is no cluster to ask."""
        settings = await provider_settings(self.provider)
        if not settings or settings["renderYamlToDirectory"]:
            return None
        kubeconfig = kubeconfig_text(settings["kubeconfig"])
        return Access(kubeconfig or None, settings["context"], settings["cluster"])

    async def get(
        self, api_version: str, kind: str, name: str, namespace: str | None = None
    ) -> Json | None:
        """Returns the object, or None if there is none."""
        return await self._read(path_of(api_version, kind, name, namespace))

    async def find(
        self, api_version: str, kind: str, namespace: str | None = None, /, **selectors: str
    ) -> list[Json]:
        """Returns the objects that match a `label_selector` or a `field_selector`."""
        query = urlencode(
            {key.replace("_selector", "Selector"): value for key, value in selectors.items()}
        )
        listing = await self._read(f"{path_of(api_version, kind, None, namespace)}?{query}")
        return list(dig(listing, "items") or [])

    async def find_metadata(self, api_version: str, kind: str, label_selector: str) -> list[Json]:
        """Like `find`, for objects that are too large to read whole."""
        query = urlencode({"labelSelector": label_selector})
        path = f"{path_of(api_version, kind, None, None)}?{query}"
        return list(dig(await self._read(path, _ONLY_METADATA), "items") or [])

    async def schemas(self, api_version: str) -> Json:
        """Returns the OpenAPI schemas of an API group, which every user may read."""
        document = await self._read(f"/openapi/v3/apis/{api_version}")
        return dict(dig(document, "components", "schemas") or {})

    async def kinds(self, api_version: str) -> list[str]:
        """Returns the kinds that the cluster serves in an API, which every user may read."""
        resources = dig(await self._read(f"/apis/{api_version}"), "resources") or []
        return [resource["kind"] for resource in resources]

    async def serves_group(self, group: str) -> bool:
        return bool(await self._read(f"/apis/{group}"))

    async def _read(self, path: str, media: str = "json") -> Json | None:
        access, pauses = await self.access(), list(PAUSE_SECONDS)
        while access:
            try:
                return await in_thread(lambda: api.request(access, "GET", path, None, media))
            except ApiError as error:
                if error.status == NOT_FOUND:
                    break
                if error.is_forbidden or not pauses:
                    raise
            await asyncio.sleep(pauses.pop(0))
        return None


@contextmanager
def stop_on_api_error(name: str, question: str) -> Iterator[None]:
    """Fails the preview or the update if a read fails. `question` completes "Cannot tell ..."."""
    try:
        yield
    except ApiError as error:
        fix = "Ask for that permission" if error.is_forbidden else "Restore access to the cluster"
        raise UpdateError(
            f"{name}: Cannot tell {question}, because the cluster could not be read: {error}",
            f"{fix}, and run this again.",
        ) from None


async def get_with_kubeconfig(kubeconfig: str, path: str) -> Json:
    """Reads from a cluster that has no provider yet."""
    return await in_thread(lambda: api.request(Access(kubeconfig), "GET", path))
