"""A cluster in memory, which answers the program's own requests and records them."""

import copy
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, urlsplit

from pulumi_ray.kubernetes.client.api import ApiError, path_of


@dataclass
class Cluster:
    objects: dict[str, dict] = field(default_factory=dict)  # by path
    requests: list[tuple[str, str, Any]] = field(default_factory=list)  # method, path, body
    failing: dict[str, int | None] = field(default_factory=dict)  # statuses, by a part of a path
    state: dict[str, dict] = field(default_factory=dict)  # the stack's, of these objects, by URN

    def add(self, obj, ours=True):
        """With `ours`, the stack's state has the object too."""
        metadata = obj["metadata"]
        path = path_of(obj["apiVersion"], obj["kind"], metadata["name"], metadata.get("namespace"))
        self.objects[path] = obj
        if ours:
            token = f"kubernetes:{obj['apiVersion']}:{obj['kind']}"
            urn = f"urn:pulumi:stack::ray::ray:index:Any${token}::{path}"
            self.state[urn] = {"type": token, "outputs": obj}
        return obj

    def serve(self, api_version, *kinds):
        """Lists an API in discovery, as installing its CRDs does."""
        self.objects[f"/apis/{api_version.partition('/')[0]}"] = {"versions": [api_version]}
        self.objects[f"/apis/{api_version}"] = {"resources": [{"kind": kind} for kind in kinds]}

    def get(self, api_version, kind, name, namespace=None):
        return self.objects.get(path_of(api_version, kind, name, namespace))

    @property
    def writes(self):
        return [request for request in self.requests if request[0] != "GET"]

    def request(self, access, method, path, body=None, media="json"):
        url = urlsplit(path)
        self.requests.append((method, url.path, body))
        for part, status in self.failing.items():
            if part in url.path:
                raise ApiError("made to fail", status)
        if method != "GET":
            return {}
        if url.path in self.objects:
            return copy.deepcopy(self.objects[url.path])
        if "?" not in path:
            raise ApiError("not found", 404)
        (selector,) = parse_qs(url.query).get("labelSelector", [""])
        return {"items": copy.deepcopy(list(self._matching(url.path, selector)))}

    def _matching(self, collection, selector):
        if " in " in selector:  # the program selects only KubeRay's Deployment in this way
            selector = selector.partition(" ")[0]
        wanted = [term.partition("=") for term in selector.split(",") if term]
        for obj in [stored for stored in self.objects.values() if "kind" in stored]:
            labels = obj["metadata"].get("labels", {})
            scopes = None, obj["metadata"].get("namespace")
            lists = [path_of(obj["apiVersion"], obj["kind"], None, scope) for scope in scopes]
            if collection in lists and all(
                key in labels and value in ("", labels[key]) for key, _, value in wanted
            ):
                yield obj
