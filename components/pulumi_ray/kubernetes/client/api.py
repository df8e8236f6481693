"""Requests to a cluster's API, to the server and as the user that Pulumi's provider would use."""

import functools
import json
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import urllib3

from pulumi_ray.core.data import Json, dig, json_object
from pulumi_ray.core.errors import ExternalError
from pulumi_ray.kubernetes.client.kubeconfig import kubeconfig_content, kubeconfig_file

NOT_FOUND, FORBIDDEN = 404, 403
# The client keeps a kubeconfig's certificates in temporary files, which it hands to other threads
# before it has written them. So only one thread at a time may load a kubeconfig.
_LOADING = threading.Lock()


class ApiError(ExternalError):
    """The cluster could not be reached, or refused a request."""

    def __init__(self, reason: object, status: int | None = None) -> None:
        super().__init__(str(reason))
        self.status = status

    @property
    def is_forbidden(self) -> bool:
        return self.status == FORBIDDEN


class Access(NamedTuple):
    """The settings of a provider that choose its cluster. With none, it uses the ambient one."""

    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None


def _plural(kind: str) -> str:
    stem = kind.lower()
    return stem[:-1] + "ies" if stem[-1] == "y" else stem + ("es" if stem[-1] == "s" else "s")


def path_of(api_version: str, kind: str, name: str | None, namespace: str | None) -> str:
    """Returns the URL path of an object or, with no name, of its collection."""
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    scope = namespace and f"namespaces/{namespace}"
    return "/".join(filter(None, (root, scope, _plural(kind), name)))


def request(
    access: Access, method: str, path: str, body: Json | None = None, media: str = "json"
) -> Json:
    """Sends one request. `media` is the type of the body or, if there is none, of the response."""
    try:
        with _LOADING:
            settings, pool, impersonation = _connect(access)
            logins = settings.auth_settings().values()  # which renews a token that has expired
        headers = urllib3.HTTPHeaderDict(
            [*impersonation, *((login["key"], login["value"]) for login in logins)]
        )
        headers["Accept" if body is None else "Content-Type"] = f"application/{media}"
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        response = pool.request(
            method, settings.host + path, body=data, headers=headers, timeout=30, retries=False
        )
        if response.status < 300:
            return dict(json.loads(response.data))
    except Exception as error:  # errors of the kubeconfig, its plugins and HTTP have no one base
        raise ApiError(error) from None
    reason = dig(json_object(response.data.decode(errors="replace")), "message")
    raise ApiError(reason or f"{response.status} {response.reason}", response.status)


@functools.cache
def _connect(access: Access) -> tuple[Any, urllib3.PoolManager, list[tuple[str, str]]]:
    """Returns the client's settings, its connection pool, and the impersonation headers."""
    # Slow to import, and a stack on EC2 needs none of it.
    from kubernetes import client, config
    from kubernetes.client.rest import RESTClientObject
    from kubernetes.config.kube_config import KubeConfigLoader

    settings, user = client.Configuration(), None
    if kubeconfig := _load_kubeconfig(access.kubeconfig):
        name = access.context or kubeconfig["current-context"]
        context = kubeconfig["contexts"].get_with_name(name)["context"].value
        context["cluster"] = access.cluster or context["cluster"]
        KubeConfigLoader(kubeconfig, name, config_base_path=None).load_and_set(settings)
        if kubeconfig.safe_get("users"):
            user = kubeconfig["users"].get_with_name(context.get("user"), safe=True)
    else:
        config.load_incluster_config(settings)
    impersonation = _impersonation_headers(user["user"].value) if user else []
    return settings, RESTClientObject(settings).pool_manager, impersonation


def _load_kubeconfig(configured: str | None) -> Any:
    """Loads the provider's kubeconfig, or the ambient one. Returns None in a pod without one."""
    from kubernetes.config.kube_config import ConfigNode, KubeConfigMerger

    ambient = os.environ.get("KUBECONFIG")
    if content := kubeconfig_content(configured):
        return ConfigNode("kubeconfig", content)
    if configured and not kubeconfig_file(configured) and configured != ambient:
        raise ValueError("The provider's kubeconfig is neither a file, nor valid JSON or YAML.")
    merger = KubeConfigMerger(configured or ambient or str(Path("~/.kube/config").expanduser()))
    if merger.config is None and (configured or ambient):
        raise ValueError(f"There is no kubeconfig at {configured or ambient}.")
    # Of several files, the provider follows the first that names a context, not the last.
    for file in reversed(merger.config_files.values()):
        if current := file.get("current-context"):
            merger.config.value["current-context"] = current
    return merger.config


def _impersonation_headers(user: Json) -> list[tuple[str, str]]:
    """The client ignores a kubeconfig's `as` keys, and would not act as the provider does."""
    extra = user.get("as-user-extra") or {}
    headers = {
        "Impersonate-User": [user.get("as")],
        "Impersonate-Uid": [user.get("as-uid")],
        "Impersonate-Group": user.get("as-groups") or [],
        **{f"Impersonate-Extra-{quote(key, safe='')}": extra[key] for key in extra},
    }
    return [(header, value) for header, values in headers.items() for value in values if value]
