"""Imitates how Volcano 1.15's admission webhook validates a tree of queues."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from kubernetes.utils import parse_quantity

from sandbox.kubernetes.client import Client, Object
from sandbox.web import QuietHandler, serving, use_tls


def denials(queue: Object, queues: list[Object]) -> Iterator[str]:
    """Yields the reasons to deny a queue, given the queues that are stored now."""
    name = queue["metadata"]["name"]
    specs = {obj["metadata"]["name"]: obj.get("spec", {}) for obj in (*queues, queue)}
    for parent in {name, specs[name].get("parent", "root")} - {"root"}:
        if parent not in specs:
            yield f"failed to get parent queue {parent} of queue {name}"
            return
        children = [spec for spec in specs.values() if spec.get("parent") == parent]
        for resource in {key for child in children for key in child.get("deserved", {})}:
            total = sum(parse_quantity(c.get("deserved", {}).get(resource, 0)) for c in children)
            if total > parse_quantity(specs[parent].get("deserved", {}).get(resource, 0)):
                yield f"sum of children's deserved {resource} exceeds that of {parent}"
        for resource, most in specs[parent].get("capability", {}).items():
            sizes = (child.get("capability", {}).get(resource, 0) for child in children)
            if any(parse_quantity(size) > parse_quantity(most) for size in sizes):
                yield f"a child's capability[{resource}] exceeds that of {parent}"


@contextmanager
def queue_webhook(client: Client) -> Iterator[None]:
    class Handler(QuietHandler):
        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            queue = request["object"]
            denial = next(denials(queue, client.list(queue["apiVersion"], "Queue")), None)
            response = {"uid": request["uid"], "allowed": not denial, "status": {"message": denial}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review | {"response": response}).encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    authority = use_tls(server)
    with serving(server):
        rule = {
            "apiGroups": ["scheduling.volcano.sh"],
            "apiVersions": ["*"],
            "resources": ["queues"],
        }
        webhook = {
            "name": "queues.sandbox.invalid",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(authority).decode(),
            },
        }
        client.create(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": "sandbox-queues"},
                "webhooks": [webhook],
            }
        )
        yield
