"""Environment variables that mean something to a node's shell, its Python or Ray's autoscaler."""

from dataclasses import dataclass

from pulumi_ray.core.problems import KeyPath

BASH_READ_ONLY = ("BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID")
SET_BY_AUTOSCALER = (
    "RAY_CLOUD_INSTANCE_ID",
    "RAY_HEAD_IP",
    "RAY_NODE_TYPE_NAME",
    "RAY_OVERRIDE_LABELS",
    "RAY_OVERRIDE_RESOURCES",
)
# botocore prefers these to an instance's role.
AWS_IDENTITY = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE")
TLS_VARIABLES = ("RAY_USE_TLS", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")


@dataclass(frozen=True)
class Variable:
    """An entry of `env`."""

    name: str
    value: str
    path: KeyPath


@dataclass(frozen=True)
class InstanceVariable(Variable):
    """An entry of `env` on an EC2 node."""

    user: str
    file: str  # which each command sources
