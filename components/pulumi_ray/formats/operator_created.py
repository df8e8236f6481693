"""Views of the pods and Services that KubeRay creates from a workload."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.shapes import Violation
from pulumi_ray.formats.custom_resource import CustomResource, TypedMapping
from pulumi_ray.formats.invalid_values import invalid_values
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.upstream.listeners import LISTENERS

# The ports of the head's Service, when the head declares none.
_SERVED_BY_DEFAULT = ("client", "gcs", "dashboard", "metrics", "serve")


@dataclass(frozen=True)
class OperatorCreated:
    """A template that the API server validates only once the operator creates its object."""

    template: Located
    workload: Workload
    resource: CustomResource

    @cached_property
    def instances(self) -> list[TypedMapping]:
        return self.resource.instances_in(self.template)

    def of_type(self, *names: str) -> list[Located]:
        return [mapping for record, mapping in self.instances if record.name in names]

    @cached_property
    def violations(self) -> list[Violation]:
        """The invalid values, without those that follow from what the CRD already rejects."""
        invalid = invalid_values(self.instances)
        return [
            violation for violation in invalid if not _overlaps(violation.path, self._unreadable)
        ]

    @cached_property
    def _unreadable(self) -> list[KeyPath]:
        rejected = [violation.path for violation in self.resource.violations]
        return rejected + self.resource.paths_emptied_by_typos

    def is_valid(self, *fields: Located) -> bool:
        """Whether these fields have no errors of their own, and so are worth comparing."""
        invalid = [*self._unreadable, *(violation.path for violation in self.violations)]
        return not any(_overlaps(field.path, invalid) for field in fields)


def _overlaps(path: KeyPath, others: list[KeyPath]) -> bool:
    return any(is_within(path, other) or is_within(other, path) for other in others)


@dataclass(frozen=True)
class Pod(OperatorCreated):
    role: Literal["head", "worker", "submitter"]

    @property
    def spec(self) -> Located:
        return self.template.at("spec")

    @property
    def has_autoscaler(self) -> bool:
        return self.role == "head" and self.workload.autoscales

    @property
    def has_collector(self) -> bool:
        return self.role != "submitter" and bool(self.workload.cluster.at("historyServerOptions"))

    @cached_property
    def instances(self) -> list[TypedMapping]:
        """The template's typed mappings, and those of the containers that KubeRay adds."""
        sources = [self.template]
        if self.has_autoscaler:
            sources.append(self.workload.cluster.at("autoscalerOptions"))
        if self.has_collector:
            sources.append(self.workload.cluster.at("historyServerOptions"))
        return [instance for source in sources for instance in self.resource.instances_in(source)]


@dataclass(frozen=True)
class Service(OperatorCreated):
    """The head's Service, or the one in front of Serve. Its template may be absent."""

    is_for_head: bool

    @cached_property
    def instances(self) -> list[TypedMapping]:
        """The template's typed mappings, without the ports that KubeRay drops."""
        dropped = [port.path for port in self.dropped_ports]
        instances = self.resource.instances_in(self.template)
        return [(record, mapping) for record, mapping in instances if mapping.path not in dropped]

    @property
    def type(self) -> Located:
        own = self.template.at("spec", "type")
        return own if own.text else self.workload.head.spec.at("serviceType")

    @cached_property
    def head_ports(self) -> dict[str, Located]:
        """The head's port numbers that KubeRay puts on the Service, by name."""
        declared = {}
        for port in self.workload.head.container.at("ports").items:
            number = port.at("containerPort")
            declared[port.at("name").text or f"{number.text}-port"] = number
        added = (LISTENERS[name] for name in (("metrics",) if declared else _SERVED_BY_DEFAULT))
        ports = {str(port.container_port): Located(port.default) for port in added} | declared
        if self.is_for_head:
            return ports
        return {name: port for name, port in ports.items() if name.partition("-")[0] == "serve"}

    @property
    def dropped_ports(self) -> list[Located]:
        """Serve's Service keeps only those of its own ports that the head declares too."""
        if self.is_for_head or not self.head_ports:
            return []
        own = self.template.at("spec", "ports").items
        named = (port for port in own if not holds_pending(port.at("name").value))
        return [port for port in named if port.at("name").text not in self.head_ports]


def operator_created_objects(
    workload: Workload, resource: CustomResource
) -> Iterator[OperatorCreated]:
    spec = workload.root.at("spec")
    if workload.head.container and not spec.at("clusterSelector").value:
        yield Pod(workload.head.spec.at("template"), workload, resource, "head")
        yield Service(workload.head.spec.at("headService"), workload, resource, is_for_head=True)
        for group in workload.workers:
            if group.container:
                yield Pod(group.spec.at("template"), workload, resource, "worker")
    if spec.at("submitterPodTemplate") and workload.submission_mode == "K8sJobMode":
        yield Pod(spec.at("submitterPodTemplate"), workload, resource, "submitter")
    if spec.at("serveService") and not workload.upgrades_incrementally:
        yield Service(spec.at("serveService"), workload, resource, is_for_head=False)
