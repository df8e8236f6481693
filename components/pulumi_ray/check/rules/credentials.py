"""Rules for credentials that are written out as plain values. No finding quotes one."""

import re
from collections.abc import Iterator

from pulumi_ray.check.registry import rule, warning
from pulumi_ray.core.problems import Path, Problem
from pulumi_ray.upstream.variables import InstanceVariable

_NAME = re.compile(
    r"""(.*_)? ( PASS(WORD|WD|PHRASE) | PGPASSWORD | SECRET | TOKEN | CREDENTIALS?
               | (API|APP|SECRET|ACCESS|PRIVATE|ACCOUNT|STORAGE|LICENSE|ENCRYPTION|SIGNING)_?KEY )
    | .+_ (PASS|PWD)""",
    re.IGNORECASE | re.VERBOSE,
)
_VALUE = re.compile(
    r"""(AKIA|ASIA)[A-Z0-9]{16}
    | (gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[abps]-) (?=.*[A-Z]) [\w-]{20,}
    | -----BEGIN\ [A-Z\ ]*PRIVATE\ KEY----- .*
    | [\w+]+:// [^\s/:@]* : [^\s/@$]+ @ \S+
    | .* [;?&] (?i: password|pwd|AccountKey|SharedAccessKey|sig ) = [^\s;&$] .*""",
    re.VERBOSE | re.DOTALL,
)
# A switch, a count, a file, an address, a reference or a blank to fill in.
_NO_SECRET = re.compile(
    r"|true|false|yes|no|on|off|none|\d{1,3}|([/~$<{\[]|\./|arn:|\w+://).*",
    re.IGNORECASE | re.DOTALL,
)


def is_credential(name: str, value: str) -> bool:
    return bool(
        _VALUE.fullmatch(value) or (_NAME.fullmatch(name) and not _NO_SECRET.fullmatch(value))
    )


def plain_credential(path: Path, name: str, value: str, readers: str, fix: str) -> list[Problem]:
    if is_credential(name, value):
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
