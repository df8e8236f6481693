"""TLS on the load balancer of a service that has a `domain`."""

from pulumi_ray.core.data import Json, dig
from pulumi_ray.kubernetes.platform import OperatorSpec, Platform
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec
from pulumi_ray.upstream import versions

DOMAIN = "pulumi-ray/domain"
CERTIFICATE = "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"

_HTTPS = 443
_POLICY = {
    "service.beta.kubernetes.io/aws-load-balancer-ssl-negotiation-policy": (
        "ELBSecurityPolicy-TLS13-1-2-2021-06"  # the default still takes TLS 1.0
    )
}


def on_balancer(spec: ServiceSpec, platform: Platform) -> Json:
    """What a `domain` adds to a `serveService`."""
    if not spec.domain:
        return {}
    annotations = {DOMAIN: spec.domain.name, CERTIFICATE: platform.certificate, **_POLICY}
    return {
        "metadata": {"annotations": annotations},
        "spec": {"ports": [_port(spec, _listener(spec, platform.operator))]},
    }


def url(host: str, spec: ServiceSpec, operator: OperatorSpec) -> str:
    port = _listener(spec, operator)
    return f"https://{host}" if port == _HTTPS else f"https://{host}:{port}"


def blanked(wanted: Json, live: Json | None) -> dict[str, str]:
    """Empty values for the annotations that a removed `domain` has left on the Service.

    A patch cannot delete them: they belong to KubeRay, which made the Service.
    """
    has, wants = (dig(service, "metadata", "annotations") or {} for service in (live, wanted))
    stale = has.keys() - wants if DOMAIN in has else ()
    return {key: "" for key in (DOMAIN, CERTIFICATE, *_POLICY) if key in stale}


def _listener(spec: ServiceSpec, operator: OperatorSpec) -> int:
    can_move = versions.SERVE_SERVICE_PORTS.holds(kuberay=operator.version)
    return _HTTPS if can_move else spec.ports.serve


def _port(spec: ServiceSpec, port: int) -> Json:
    return {"name": "serve", "port": port, "protocol": "TCP", "targetPort": spec.ports.serve}
