"""`pulumi.com/waitFor` and its companions, as in the official metadata/overrides.go."""

import json
import re
import time
from collections.abc import Callable

import jsonpath_rfc9535

from sandbox.kubernetes.client import Client, Object, address


def annotation(obj: Object, name: str) -> str:
    return str(obj.get("metadata", {}).get("annotations", {}).get(f"pulumi.com/{name}", ""))


def timeout_seconds(custom_timeout: float, inputs: Object) -> float:
    seconds = annotation(inputs, "timeoutSeconds")
    return custom_timeout or (int(seconds) if seconds.isdigit() else 600)


def await_ready(client: Client, live: Object, timeout: float) -> Object:
    """Wait for what the live object's annotation names, whoever wrote it, and return the object."""
    wanted = annotation(live, "waitFor")
    expressions = json.loads(wanted) if wanted.startswith("[") else [wanted] if wanted else []
    if live["kind"] == "CustomResourceDefinition":
        expressions.append("condition=Established")
    if live["kind"] == "Deployment" and not wanted:
        expressions.append("condition=Available")

    def is_ready() -> bool:
        nonlocal live
        live = client.get(*address(live)) or live
        return all(is_met(expression, live) for expression in expressions)

    _poll(is_ready, timeout, ", ".join(expressions))
    return live


def await_gone(client: Client, live: Object, timeout: float) -> None:
    _poll(lambda: client.get(*address(live)) is None, timeout, "deletion")


def is_met(expression: str, obj: Object) -> bool:
    """Evaluate one expression as await/condition/{kubectl,jsonpath}.go do."""
    status = obj.get("status", {})

    def is_current(condition: Object) -> bool:
        observed = condition.get("observedGeneration", status.get("observedGeneration"))
        return observed is None or bool(observed >= obj["metadata"].get("generation", 0))

    if match := re.fullmatch(r"condition=([^=]+)(?:=(.*))?", expression):
        wanted = (match[1].lower(), (match[2] or "True").lower())
        return any(
            (condition["type"].lower(), condition["status"].lower()) == wanted
            for condition in status.get("conditions") or []
            if is_current(condition)
        )
    if match := re.fullmatch(r"jsonpath=\{\s*\$?(.*?)\s*\}(?:=([^=]+))?", expression):
        node = jsonpath_rfc9535.find_one(f"${match[1]}", obj)
        if node is None or not is_current({}):
            return False
        actual = node.value if isinstance(node.value, str) else json.dumps(node.value)
        return match[2] in (None, actual)
    raise ValueError(
        f"expected condition=Type[=Status] or jsonpath={{.path}}[=value]: {expression}"
    )


def _poll(is_done: Callable[[], bool], timeout: float, what: str) -> None:
    deadline = time.monotonic() + timeout
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting for the condition: {what}")
        time.sleep(0.1)
