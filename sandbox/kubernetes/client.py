"""A client for objects of any kind, which has the server validate every field strictly."""

from __future__ import annotations

import base64
import builtins
import json
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import urllib3
import yaml

Object = dict[str, Any]


class ApiError(Exception):
    """The API server returned an error. The message is the server's."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NotFoundError(ApiError):
    """There is no such object, kind or namespace."""


def address(obj: Object) -> tuple[str, str, str, str | None]:
    """The arguments that `get`, `patch` and `delete` take to find this object."""
    metadata = obj["metadata"]
    return obj["apiVersion"], obj["kind"], metadata["name"], metadata.get("namespace")


class Client:
    """Reaches the cluster of a kubeconfig, given as a path or as text."""

    def __init__(self, kubeconfig: str, context: str | None = None) -> None:
        is_text = "\n" in kubeconfig or kubeconfig.startswith("{")
        config = yaml.safe_load(kubeconfig if is_text else Path(kubeconfig).read_text())

        def entry(section: str, name: str) -> Any:
            for item in config[f"{section}s"]:
                if item["name"] == name:
                    return item[section]
            raise ValueError(f"{section} {name!r} does not exist in the kubeconfig")

        chosen = entry("context", context or config["current-context"])
        cluster = entry("cluster", chosen["cluster"])
        self.url: str = cluster["server"]
        self.namespace: str = chosen.get("namespace", "default")
        if urlsplit(self.url).hostname != "127.0.0.1":
            raise ValueError(f"{self.url} is not on loopback, so the sandbox will not touch it")
        user = entry("user", chosen["user"])
        self._token = user.get("token") or _token_from(user["exec"])
        groups = [("Impersonate-Group", group) for group in user.get("as-groups", [])]
        self._impersonation = [("Impersonate-User", user["as"]), *groups] if "as" in user else []
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._http = urllib3.PoolManager(ca_cert_data=authority, maxsize=16, retries=False)
        self._kinds: dict[tuple[str, str], Object] = {}

    def get(
        self, api_version: str, kind: str, name: str, namespace: str | None = None
    ) -> Object | None:
        """The object, or None if it or its kind does not exist."""
        try:
            return self.request("GET", self._path(api_version, kind, name, namespace))
        except NotFoundError:
            return None

    def list(
        self, api_version: str, kind: str, namespace: str | None = None
    ) -> builtins.list[Object]:
        """The objects in one namespace or in all; none if the kind does not exist."""
        try:
            items = self.request("GET", self._collection(api_version, kind, namespace))["items"]
        except NotFoundError:
            return []
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def create(self, obj: Object, *, dry_run: bool = False, manager: str = "sandbox") -> Object:
        """Create the object, or fail if it exists."""
        collection = self._path(*address(obj)).rpartition("/")[0]
        return self.request("POST", f"{collection}?{_options(manager, dry_run)}", obj)

    def replace(self, obj: Object, *, dry_run: bool = False, manager: str = "sandbox") -> Object:
        return self.request("PUT", f"{self._path(*address(obj))}?{_options(manager, dry_run)}", obj)

    def apply(
        self, obj: Object, *, dry_run: bool = False, manager: str = "sandbox", force: bool = False
    ) -> Object:
        """Server-side apply."""
        path = f"{self._path(*address(obj))}?{_options(manager, dry_run)}&force={force}"
        return self.request("PATCH", path, obj, "apply-patch+yaml")

    def patch(
        self,
        api_version: str,
        kind: str,
        name: str,
        namespace: str | None = None,
        *,
        body: Object | builtins.list[Object],
        subresource: str | None = None,
        manager: str = "sandbox",
    ) -> Object:
        """Send a list as a JSON patch, or a mapping as a merge patch."""
        path = self._path(api_version, kind, name, namespace)
        if subresource:
            path += f"/{subresource}"
        media = "merge-patch+json" if isinstance(body, dict) else "json-patch+json"
        return self.request("PATCH", f"{path}?{_options(manager, False)}", body, media)

    def delete(
        self,
        api_version: str,
        kind: str,
        name: str,
        namespace: str | None = None,
        policy: str = "Background",
    ) -> None:
        """Start to delete the object, if it exists. Another policy adds a finalizer."""
        options = {"propagationPolicy": policy}
        with suppress(NotFoundError):
            self.request("DELETE", self._path(api_version, kind, name, namespace), options)

    def is_namespaced(self, api_version: str, kind: str) -> bool:
        """Whether the kind lives in namespaces. True if it is not installed yet."""
        try:
            return bool(self._discover(api_version, kind)["namespaced"])
        except ApiError:
            return True

    def request(self, method: str, path: str, body: Any = None, media: str = "json") -> Object:
        response = self._http.request(
            method,
            self.url + path,
            body=None if body is None else json.dumps(body, ensure_ascii=False).encode(),
            headers=urllib3.HTTPHeaderDict(
                [
                    ("Authorization", f"Bearer {self._token}"),
                    ("Content-Type", f"application/{media}"),
                    *self._impersonation,
                ]
            ),
            timeout=90,
        )
        is_json = response.headers.get("Content-Type") == "application/json"
        document: Object = response.json() if is_json else {"message": response.data.decode()}
        if response.status >= 400:
            error_type = NotFoundError if response.status == 404 else ApiError
            raise error_type(response.status, document["message"])
        return document

    def _discover(self, api_version: str, kind: str) -> Object:
        if (api_version, kind) not in self._kinds:
            try:
                resources = self.request("GET", _root(api_version))["resources"]
            except NotFoundError:
                resources = []
            self._kinds |= {(api_version, r["kind"]): r for r in resources if "/" not in r["name"]}
        if (api_version, kind) not in self._kinds:
            raise NotFoundError(404, f'no matches for kind "{kind}" in version "{api_version}"')
        return self._kinds[api_version, kind]

    def _collection(self, api_version: str, kind: str, namespace: str | None) -> str:
        resource = self._discover(api_version, kind)
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{_root(api_version)}{scope}/{resource['name']}"

    def _path(self, api_version: str, kind: str, name: str, namespace: str | None) -> str:
        return f"{self._collection(api_version, kind, namespace or self.namespace)}/{name}"


def _token_from(plugin: Object) -> str:
    done = subprocess.run([plugin["command"], *plugin["args"]], capture_output=True, text=True)
    if done.returncode:
        raise ValueError(f"getting credentials: {done.stderr.strip()}")
    return str(json.loads(done.stdout)["status"]["token"])


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def _options(manager: str, dry_run: bool) -> str:
    options = {"fieldManager": manager, "fieldValidation": "Strict"}
    return urlencode(options | {"dryRun": "All"} if dry_run else options)
