"""Rules for credentials that are written out as plain values. No finding quotes one."""

from collections.abc import Iterator

from pulumi_ray.core.credentials import credentials_among, is_credential
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream.variables import InstanceVariable


def certain_credentials(root: Located, readers: str, fix: str) -> Iterator[Problem]:
    for path, kind in credentials_among(root.value, root.path):
        yield error(path, f"holds {kind}, readable in {readers}.", fix)


def plain_credential(path: KeyPath, name: str, value: str, readers: str, fix: str) -> list[Problem]:
    """A guess. What is certain is an error, wherever it is."""
    if is_credential(name, value) and not any(credentials_among({name: value})):
        return [warning(path, f"{name} looks like a credential, readable in {readers}.", fix)]
    return []


@rule("env-credential", InstanceVariable)
def credential_on_instance(variable: InstanceVariable) -> Iterator[Problem]:
    """A value of `env` is in the instance's user data, so it is no place for a credential."""
    yield from plain_credential(
        variable.path,
        variable.name,
        variable.value,
        "the head's user data and the cluster's bucket",
        "Keep it in SSM or Secrets Manager, and name it in secret_env.",
    )
