"""Reads secrets from SSM and Secrets Manager. No message here quotes a value."""

import json
from contextlib import suppress

from botocore.exceptions import BotoCoreError, ClientError

from ..shared.errors import NodeError
from .settings import Secret
from .system import aws_client


def read(secret: Secret, region: str) -> str:
    text = _fetch(secret, region)
    return json_field(text, secret["key"], secret) if "key" in secret else text


def json_field(text: str, key: str, secret: Secret) -> str:
    with suppress(ValueError, KeyError, TypeError):
        value = json.loads(text)[key]
        return value if isinstance(value, str) else json.dumps(value)
    raise NodeError(f"The secret {_name(secret)} must be a JSON object with the key {key}.")


def _fetch(secret: Secret, region: str) -> str:
    name = _name(secret)
    if name.startswith("arn:"):
        region = name.split(":")[3]
    try:
        if "ssm" in secret:
            response = aws_client("ssm", region).get_parameter(Name=name, WithDecryption=True)
            return str(response["Parameter"]["Value"])
        response = aws_client("secretsmanager", region).get_secret_value(SecretId=name)
    except (BotoCoreError, ClientError) as error:
        raise NodeError(f"The secret {name} in {region} cannot be read: {error}") from None
    if "SecretString" not in response:
        raise NodeError(f"The secret {name} is binary. Store it as text.")
    return str(response["SecretString"])


def _name(secret: Secret) -> str:
    return secret.get("ssm") or secret["secrets_manager"]
