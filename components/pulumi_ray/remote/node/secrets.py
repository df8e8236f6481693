"""Reads secrets from SSM and Secrets Manager. No message here quotes a value."""

import json
from contextlib import suppress

from botocore.exceptions import BotoCoreError, ClientError

from .basics import Failure, client
from .settings import Secret


def read(secret: Secret, region: str) -> str:
    text = _stored(secret, region)
    return field(text, secret["key"], secret) if "key" in secret else text


def field(text: str, key: str, secret: Secret) -> str:
    with suppress(ValueError, KeyError, TypeError):
        value = json.loads(text)[key]
        return value if isinstance(value, str) else json.dumps(value)
    raise Failure(f"The secret {_name(secret)} must be a JSON object with the key {key}.")


def _stored(secret: Secret, region: str) -> str:
    name = _name(secret)
    if name.startswith("arn:"):
        region = name.split(":")[3]
    try:
        if "ssm" in secret:
            found = client("ssm", region).get_parameter(Name=name, WithDecryption=True)
            return str(found["Parameter"]["Value"])
        found = client("secretsmanager", region).get_secret_value(SecretId=name)
    except (BotoCoreError, ClientError) as error:
        raise Failure(f"Cannot read the secret {name} in {region}: {error}") from None
    if "SecretString" not in found:
        raise Failure(f"The secret {name} is binary. Store it as text.")
    return str(found["SecretString"])


def _name(secret: Secret) -> str:
    return secret.get("ssm") or secret["secrets_manager"]
