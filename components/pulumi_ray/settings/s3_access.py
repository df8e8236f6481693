"""Holds the addresses in S3 that a cluster's settings name against what its `iam` grants."""

import re
from collections.abc import Iterator
from typing import Any

from pulumi_ray.core.data import walk
from pulumi_ray.core.placeholders import unknowns
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.iam import WorkloadIam

# The settings whose text a node acts on.
_USED_BY_NODES = (
    *("env", "setup_commands", "start_params", "entrypoint"),
    *("runtime_env", "serve_config", "pod_template", "manifest"),
)
_ADDRESS = r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](?![\w${<.-])(?:/[^\s'\"`,;|&)}\]\\?]*)?"
# With one of these in its settings, a cluster may use another identity, none, or another store.
_OTHER_ACCESS = (
    r"AWS_(ACCESS_KEY_ID|PROFILE|ROLE_ARN|ENDPOINT_URL|SHARED_CREDENTIALS_FILE)|/\.aws\b|envFrom"
    r"|--no-sign-request|--endpoint-url|endpoint_override|--profile"
)
# What stands before an address that is written to.
_WRITES = (
    r"(aws s3 (cp|mv|sync) (--\S+ )*[^\s-]\S*( --\S+)* "
    r"|--(out|output|storage|checkpoint)([-_](dir|path|uri))?[ =])['\"]?$"
)


@rule("s3-not-granted")
def s3_problems(spec: Spec, iam: WorkloadIam | None) -> Iterator[Problem]:
    """`s3_read` or `s3_write` covers each `s3://` address in a cluster's code, commands and
    variables. It is skipped where a policy, a profile or a key of your own may grant access."""
    iam = iam or WorkloadIam()
    if iam.policy_arns or any(unknowns([iam.s3_read, iam.s3_write])):
        return
    values = list(walk(_as_data(spec)))
    texts = [(path, text) for path, text in values if isinstance(text, str) and "s3://" in text]
    words = (word for path, value in values for word in (*path[-1:], value))
    if not texts or any(isinstance(word, str) and re.search(_OTHER_ACCESS, word) for word in words):
        return
    reported = set()
    for path, text in texts:
        if not set(path) & set(_USED_BY_NODES) or any(unknowns(text)):
            continue
        for match in re.finditer(_ADDRESS, text):
            address, writes = match[0], _is_written(path, text[: match.start()])
            granted = iam.s3_write if writes else [*iam.s3_read, *iam.s3_write]
            if address in reported or any(_may_cover(place, address) for place in granted):
                continue
            reported.add(address)  # the head and the groups inherit the cluster's settings
            verb, key = ("write to", "s3_write") if writes else ("read", "s3_read")
            yield warning(
                path,
                f"Nothing in iam lets the nodes {verb} {address}, so they would be denied, unless "
                "the bucket's own policy allows them.",
                f"Add it, or a folder above it, to iam.{key}.",
            )


def _as_data(value: object) -> Any:
    if isinstance(value, Spec | dict):
        return {key: _as_data(item) for key, item in dict(value).items()}
    return value


def _is_written(path: KeyPath, before: str) -> bool:
    is_spilling = "spilling" in str(path[-1]) or "object_spilling_config" in before
    return is_spilling or bool(re.search(_WRITES, before[-300:]))


def _may_cover(place: str, address: str) -> bool:
    folder = f"{place.rstrip('/')}/"
    known, *variable = re.split(r"[$*{]", address, maxsplit=1)
    return f"{known}/".startswith(folder) or bool(variable and folder.startswith(known))
