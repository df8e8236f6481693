"""A cluster's addresses."""

from pulumi_ray.core.placeholders import concat
from pulumi_ray.settings.ports import Ports

Access = dict[str, str | None]


def addresses(head: str, ports: Ports) -> Access:
    return {
        "gcs_address": concat(head, ":", ports.gcs),
        "client_address": concat("ray://", head, ":", ports.client),
        "dashboard_url": concat("http://", head, ":", ports.dashboard),
        "serve_url": serve_url(head, ports),
        "serve_grpc_address": grpc_address(head, ports.serve_grpc),
    }


def grpc_address(host: str, port: int | None) -> str | None:
    return concat(host, ":", port) if port else None


def serve_url(host: str, ports: Ports) -> str:
    return concat("http://", host, ":", ports.serve)
