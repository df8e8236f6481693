"""The settings that every Helm chart has."""

from collections.abc import Iterator
from typing import Annotated

from pulumi_ray.core.problems import Problem
from pulumi_ray.kubernetes.types import DnsLabel
from pulumi_ray.settings.base import Spec, ignored_with_existing
from pulumi_ray.settings.types import SECRET_INPUT, Raw, RuleNames, Text


class Chart(Spec):
    """A Helm chart."""

    existing: bool = False
    """It is installed already. The other settings then describe that installation."""
    create_namespace: bool = True
    """Create the chart's namespace."""
    keep_on_destroy: bool = True
    """Leave it running when the stack is destroyed, since others may use it."""
    repository: Annotated[Text, SECRET_INPUT] | None = None
    """A Helm repository to use instead of upstream's."""
    namespace: DnsLabel
    values: Raw = {}
    """Helm values, merged over the generated ones."""
    version: str
    ignore_rules: RuleNames = []
    """Rules to switch off, by name."""

    @property
    def installs(self) -> bool:
        return not self.existing

    def creates_namespace(self, namespace: str) -> bool:
        return self.installs and self.create_namespace and namespace == self.namespace

    def problems(self) -> Iterator[Problem]:
        if self.existing:
            keys = ("create_namespace", "keep_on_destroy", "repository", "values")
            yield from ignored_with_existing(self, "installation", *keys)
