"""Refuses a credential in any setting. Pulumi's state holds each setting as plain text."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pulumi_ray.core.credentials import credential_in, credentials_among
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule

# The provider gets it as a secret, and nothing else gets it.
_KUBECONFIGS = [("kubeconfig",), ("kubernetes", "kubeconfig")]
_TO_SECRET_ENV = "Store it as a secret, and name that in secret_env"
_IN_A_COMMAND = f'{_TO_SECRET_ENV}. Then write "$NAME" in the command.'
_AS_A_FOLDER = "Use a local folder as working_dir, or an s3:// address with iam.s3_read."
_FROM_A_SECRET = (
    "Keep it in a Kubernetes Secret, and refer to that, as with valueFrom.secretKeyRef."
)
_FOR_REDIS = "Remove it. On Kubernetes, name a Secret that holds it as redis.password."
# The first of these that is on a value's path gives its fix.
_FIXES = {
    "values": _FROM_A_SECRET,
    "redis-password": _FOR_REDIS,
    "redisPassword": _FOR_REDIS,
    "RAY_AUTH_TOKEN": "Name it as token_parameter on EC2, or as token_secret on Kubernetes.",
    "secret_env": "Write the name of the secret here, and not its value.",
    "entrypoint": _IN_A_COMMAND,
    "setup_commands": _IN_A_COMMAND,
    "env_vars": f"{_TO_SECRET_ENV}, which tasks and replicas inherit.",
    "working_dir": _AS_A_FOLDER,
    "py_modules": _AS_A_FOLDER,
    "runtime_env": f"{_TO_SECRET_ENV}. In a pip requirement, then write ${{NAME}} in its place.",
    "serve_config": f"{_TO_SECRET_ENV}. The application then reads it from os.environ.",
    "pod_template": _FROM_A_SECRET,
    "manifest": _FROM_A_SECRET,
    "env": f"{_TO_SECRET_ENV} instead.",
    "pip": f"{_TO_SECRET_ENV}: an index's whole URL as PIP_EXTRA_INDEX_URL, or a token as NAME for "
    'a `pip install "git+https://$NAME@..."` in setup_commands.',
    "repository": "Use a mirror of the chart that needs no login in its URL.",
    "redis": _FOR_REDIS,
}
_OTHERWISE = "Remove it. If your code needs it, store it as a secret, and name that in secret_env."


@rule("credential-in-setting", mandatory=True)
def credential_problems(value: object, path: KeyPath = ()) -> Iterator[Problem]:
    """No setting holds a credential, since Pulumi's state stores settings as plain text."""
    for place, kind in credentials_among(value, path):
        if not any(place[: len(kubeconfig)] == kubeconfig for kubeconfig in _KUBECONFIGS):
            yield error(
                place,
                f"This setting holds {kind}, which would be stored as plain text in Pulumi's state "
                "and in what is deployed.",
                next((fix for key, fix in _FIXES.items() if key in place), _OTHERWISE),
            )


def redacted(value: Any, places: Collection[KeyPath], path: KeyPath = ()) -> Any:
    """Returns the settings without the credentials at these places, so no finding quotes one."""
    if isinstance(value, Mapping):
        keys = [key for key in value if not credential_in(str(key))]
        return {key: redacted(value[key], places, (*path, key)) for key in keys}
    if isinstance(value, list):
        return [redacted(item, places, (*path, index)) for index, item in enumerate(value)]
    return "redacted" if path in places else value
