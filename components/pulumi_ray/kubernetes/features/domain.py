"""A service's `domain`: its name in DNS, and TLS on its load balancer."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.kubernetes.features.identity import NAME_EKS_CLUSTER
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import describe, parsed_by
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.names import DNS_LABEL

if TYPE_CHECKING:  # the workload's settings import this module's
    from pulumi_ray.kubernetes.platform import Platform
    from pulumi_ray.kubernetes.workloads.settings import ServiceSpec

DOMAIN = "pulumi-ray/domain"
CERTIFICATE = "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"

_LONGEST_COMMON_NAME = 64
_HTTPS = 443
_TLS_POLICY = {
    "service.beta.kubernetes.io/aws-load-balancer-ssl-negotiation-policy": (
        "ELBSecurityPolicy-TLS13-1-2-2021-06"  # the default still takes TLS 1.0
    )
}
# A gRPC client insists on HTTP/2. Serve's HTTP port lacks it, and this policy prefers HTTP/1.1.
_OFFER_HTTP2 = {"service.beta.kubernetes.io/aws-load-balancer-alpn-policy": "HTTP2Optional"}


def _host_name(value: object) -> str:
    name = value.lower().removesuffix(".") if isinstance(value, str) else ""
    if not re.fullmatch(rf"({DNS_LABEL}\.)+{DNS_LABEL}", name):
        fix = "Write it like ranker.example.com, with no scheme, port, path or wildcard."
        raise InvalidValueError(f"{describe(value)} is not a name in DNS.", fix)
    return name


HostName = Annotated[str, parsed_by(_host_name)]


class Domain(Spec):
    """A name in Route 53, with a certificate from ACM on the service's load balancer."""

    name: HostName = Field(examples=["ranker.example.com"])
    """The name that clients call."""
    zone: HostName = Field(examples=["example.com"])
    """The name of your public hosted zone, in the same AWS account."""

    def problems(self) -> Iterator[Problem]:
        if not f".{self.name}".endswith(f".{self.zone}"):
            inside = f"{self.name.partition('.')[0]}.{self.zone}"
            message = f"{self.name} is outside the zone {self.zone}."
            yield error(("name",), message, f"Write {inside}, or name the zone that holds it.")
        if len(self.name) > _LONGEST_COMMON_NAME:
            message = f"The name has {len(self.name)} characters, too many for a certificate."
            yield error(("name",), message, f"Shorten it to {_LONGEST_COMMON_NAME}.")


def problems(spec: ServiceSpec, platform: Platform) -> Iterator[Problem]:
    if spec.domain and spec.expose == "cluster":
        message = "The domain has no load balancer to point at."
        yield error(("domain",), message, "Set expose to internal or public.")
    if spec.domain and not platform.is_eks:
        message = (
            "There is no AWS account to create a certificate in, since this cluster is not known "
            "to be on EKS."
        )
        yield error(("domain",), message, NAME_EKS_CLUSTER)


def service_additions(spec: ServiceSpec, platform: Platform, has_grpc: bool) -> Json:
    """Returns what to merge over a `serveService`, so that its load balancer terminates TLS."""
    if not spec.domain:
        return {}
    annotations = {DOMAIN: spec.domain.name, CERTIFICATE: platform.certificate, **_TLS_POLICY}
    if has_grpc:
        annotations |= _OFFER_HTTP2
    listener = _listener_port(spec, platform.operator.version)
    port = {"name": "serve", "port": listener, "protocol": "TCP", "targetPort": spec.ports.serve}
    return {"metadata": {"annotations": annotations}, "spec": {"ports": [port]}}


def https_url(host: str, spec: ServiceSpec, kuberay: str) -> str:
    port = _listener_port(spec, kuberay)
    return f"https://{host}" if port == _HTTPS else f"https://{host}:{port}"


def cleared_annotations(wanted: Json, live: Json | None) -> dict[str, str]:
    """Returns empty values for the annotations that a removed `domain` has left on the Service.

    A patch cannot delete them: they belong to KubeRay, which created the Service.
    """
    before, after = (dig(service, "metadata", "annotations") or {} for service in (live, wanted))
    if DOMAIN not in before:
        return {}
    stale = before.keys() - after
    return {key: "" for key in (DOMAIN, CERTIFICATE, *_TLS_POLICY) if key in stale}


def _listener_port(spec: ServiceSpec, kuberay: str) -> int:
    return _HTTPS if versions.SERVE_SERVICE_PORTS.holds(kuberay=kuberay) else spec.ports.serve
