"""Finds credentials in text.

`credential_in` and `credential_in_file` report only what is certain, so it can be refused.
`is_credential` also guesses from a name, which is enough to warn of a value or to mask it.
"""

import functools
import re
from collections.abc import Iterator

from pulumi_ray.core.problems import KeyPath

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
# One in 64 starts with a slash, as a file does.
_AWS_SECRET_KEY = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z\d+/]{40}")


def is_credential(name: str, value: str) -> bool:
    is_harmless = _NO_SECRET.fullmatch(value) and not _AWS_SECRET_KEY.fullmatch(value)
    return bool(_VALUE.fullmatch(value) or (_NAME.fullmatch(name) and not is_harmless))


# The part of a token that is random. A row of x's is a blank to fill in.
_RANDOM = r"(?![xX]{8})"
# Formats that nothing else has.
_FORMATS = {
    "a private key": r"""
        -----BEGIN[ A-Z]{1,20}PRIVATE[ ]KEY(?:[ ]BLOCK)?----- (?:[\s"',]|\\+[nr]){0,80}
        (?:[\w-]{1,20}:[ ].{1,80}\s{1,80}){0,4} ([A-Za-z\d+/]{16})
        | PuTTY-User-Key-File-\d:[ ]\w | AGE-SECRET-KEY-1[A-Z\d]{58}""",
    "an AWS access key": rf"\b(?:AKIA|ASIA){_RANDOM}[A-Z\d]{{16}}\b",
    "a GitHub token": rf"\b(?:gh[pousr]_{_RANDOM}[A-Za-z\d]{{20}}|github_pat_\d\w{{30}})",
    "a GitLab token": rf"\bgl(?:pat|dt|rt|ptt)-{_RANDOM}[\w-]{{20}}",
    "a Hugging Face token": rf"\bhf_{_RANDOM}[A-Za-z\d]{{30,60}}\b",
    "a Slack token": r"\bxox[abeprs]-\d[\w-]{19}|hooks\.slack\.com/services/T\w+/B\w+/(?!X{8})\w",
    "a JSON Web Token": r"(?<![\w-])eyJ[\w-]{10,200}\.eyJ[\w-]{10,4000}\.[\w-]{16}",
    "an API key": rf"""(?<![\w-]) (?:
        sk-{_RANDOM}[A-Za-z\d]{{32}} | [sr]k_live_{_RANDOM}[A-Za-z\d]{{20}}
        | (?:sk-(?:proj|ant|svcacct|admin|or)-|nvapi-|wandb_v1_|pypi-AgE){_RANDOM}[\w-]{{32}}
        | (?:AIza|ya29\.|dckr_pat_|hvs\.(?=CA)){_RANDOM}[\w-]{{27}}
        | npm_{_RANDOM}[A-Za-z\d]{{36}}\b | dapi[\da-f]{{32}}\b
        | wandb[ ]login[ ][\da-f]{{40}} )""",
}
_PLAIN = r"""[^\s"'`\\&;,)]"""
# Long, with letters and digits: no word, and no variable. With no capital, a slash makes a path.
_KEY = r"""(?=[A-Za-z+/]{0,80}\d) (?=[\d+/]{0,80}[A-Za-z])
    (?: [a-z\d]{24} | (?=[a-z\d+/]{0,23}[A-Z]) [A-Za-z\d+/]{24,200} (?![\w+/(-]|\.\w) )"""
# In these contexts the captured group is a credential, unless it is a blank to fill in.
_CONTEXTS = {
    "a URL with a password": r"""
        :// [^\s/:"'`]{0,200} : (?!\d+[?\#,;]) ([^\s/@"'`]{1,4000}) @ (?!sha256:)""",
    "a URL with a token": rf"""
        (?<=http)s?:// (?=[\w.~%-]{{0,80}}\d) ([\w.~%=-]{{20,4000}}) (?::|:x-oauth-basic)?
            @ (?![\w.]{{0,80}}sentry\.io)
        | [?&] (?i: (?:access_|private_|auth_)?token | api_?key | sig | (?:x-\w{{3,4}}-)?signature )
            = ({_PLAIN}{{8,200}})""",
    "a connection string with a password": rf"""
        [?&;] (?i:password|pwd|AccountKey|SharedAccessKey) = (?![/~])({_PLAIN}{{1,200}})""",
    "an Authorization header": r"""
        (?i:authorization) ["']?[:=][ ]?["']? (?i:bearer|basic|token)[ ]
        (?=[\w.+/-]{0,80}[\d=]) ([\w.+/=-]{12,200})""",
    "a secret key": rf"""
        (?i: (?:secret|api|account|storage)(?:[_-]?access)?[_-]?key | client-key-data | password
           | (?:auth|access|api|session)[_-]?token | client[_-]?secret )
        ["']? (?:[ ]{{0,8}}[:=][ ]{{0,8}}|[ ]) ["']? ({_KEY})""",
}
# A reference that a shell, a template or a format fills in, or a blank for the reader to fill in.
_BLANK = re.compile(
    r"""\$[A-Za-z_\d].* | .*(\$[{(]|\{\{|%\(|<.*>|\{.*\}).* | [<{\[].* | %s | %[A-Z_]+%
    | [xX*.]+ | x-oauth-basic | (?i:(your|my)[_-].*(token|key|password).*)
    | ([A-Z]+_)*(PASSWORD|PASS|TOKEN|SECRET|KEY|PAT)""",
    re.VERBOSE,
)
# Ray and KubeRay take whatever these hold for a password.
_RAY_PASSWORD_NAMES = ("RAY_AUTH_TOKEN", "redis-password", "redisPassword")
# What a manual or a docstring writes in place of a password, and servers' published defaults.
# Only a file may hold these, since a setting is deployed as it is.
_EXAMPLE = re.compile(
    r"(?i)(my|your|the)?(pass|passwd|password|pw|pwd|secret|token)|guest|postgres|minioadmin"
)


# The same keys and values recur in every pod of every rendered manifest.
@functools.lru_cache(maxsize=4096)
def credential_in(text: str) -> str | None:
    """Returns the kind of credential that a text certainly holds, such as "a private key"."""
    return next((kind for kind, _ in _search(text)), None)


def credential_in_file(content: bytes) -> str | None:
    """Returns the kind of credential in a file, where `user:password@host` is only an example."""
    matches = _search(content.decode("latin-1"))
    return next((kind for kind, secret in matches if not _EXAMPLE.fullmatch(secret)), None)


def credentials_among(value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Yields the path and the kind of each certain credential in nested data.

    A credential in a key is reported at its mapping, since paths are printed.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            if kind := credential_in(str(key)):
                yield path, kind
            elif key == "value" and isinstance(item, str):  # as Kubernetes writes a variable
                name = value.get("name", path[-1] if path else "")
                yield from _in_named_text(name, item, (*path, key))
            else:
                yield from credentials_among(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from credentials_among(item, (*path, index))
    elif isinstance(value, str):
        yield from _in_named_text(path[-1] if path else "", value, path)


def _in_named_text(name: object, text: str, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if kind := credential_in("=".join([name if isinstance(name, str) else "", text])):
        yield path, kind
    elif name in _RAY_PASSWORD_NAMES and text and not _BLANK.fullmatch(text):
        yield path, "a password"


def _search(text: str) -> Iterator[tuple[str, str]]:
    """Yields the kind and the text of each credential."""
    for kind, pattern in (_FORMATS | _CONTEXTS).items():
        for match in re.finditer(pattern, text, re.VERBOSE | re.ASCII):
            secret = match[match.lastindex or 0]
            if not _BLANK.fullmatch(secret):
                yield kind, secret
