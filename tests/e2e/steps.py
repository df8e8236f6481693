"""Reads what Pulumi prints, the steps of a preview, and those in the sandbox's journal."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from sandbox.plugin import type_of

Step = dict[str, Any]


def types(steps: Iterable[Step], op: str | None = None) -> list[str]:
    return [type_of(step["urn"]) for step in steps if op in (None, step["op"])]


def assert_before(journal: Sequence[Step], op: str, earlier: str, later: str) -> None:
    """`earlier` and `later` are parts of URNs. Each must match at least one step."""
    first, second = (
        [at for at, step in enumerate(journal) if step["op"] == op and words in step["urn"]]
        for words in (earlier, later)
    )
    assert first, f"no {op} of {earlier}"
    assert second, f"no {op} of {later}"
    assert max(first) < min(second), f"the {op} of {earlier} did not precede that of {later}"


def shows(secret: str, text: str) -> bool:
    """Whether the text holds the secret, in the clear or in base64."""
    return secret in text or base64.b64encode(secret.encode()).decode() in text
