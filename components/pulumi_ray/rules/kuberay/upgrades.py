"""A rule for the time in which a service has two clusters."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.located import NOTHING
from pulumi_ray.formats.manifest import Workload

_VARIABLE = "RAY_external_storage_namespace"


@rule("upgrade-shares-state", Workload)
def upgrade_shares_state(service: Workload) -> Iterator[Problem]:
    """During an upgrade a service runs two clusters. Each needs a store of its own for GCS, and
    a Service of its own for its head."""
    root, options = service.root, service.cluster.at("gcsFaultToleranceOptions")
    if not service.kind.serves or root.at("spec", "upgradeStrategy", "type").text == "None":
        return
    for name in (
        options.at("externalStorageNamespace"),
        root.at("metadata", "annotations", "ray.io/external-storage-namespace"),
        service.head.env.get(_VARIABLE, NOTHING).at("value"),
    ):
        if name.text and "$(" not in name.text:
            yield warning(
                name.path,
                f"in an upgrade both clusters keep their state in Redis under {name.text}. The new "
                "one then looks ready before it is, and the old one is ended too early.",
                "Remove it, so that each cluster's externalStorageNamespace is its own uid.",
            )
    head = service.head.spec.at("headService", "spec")
    for fixed in (head.at("clusterIP"), *(port.at("nodePort") for port in head.at("ports").items)):
        if fixed.text not in ("", "0", "None"):
            yield warning(
                fixed.path,
                "KubeRay makes a head Service for the service and one for each of its clusters, "
                f"and only one of them can have the {fixed.path[-1]} {fixed.text}.",
                "Remove it, and put it on a Service of your own.",
            )
    if (claim := options.at("storage", "claimName")).text:
        yield warning(
            claim.path,
            f"in an upgrade both heads mount {claim.text}, whose database takes one writer.",
            "Remove it, so that each cluster gets a claim, or set upgradeStrategy.type to None.",
        )
