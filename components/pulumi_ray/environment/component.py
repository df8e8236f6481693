"""RayEnvironment, the component that declares a whole environment from one spec."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pulumi
from pulumi.runtime.config import is_config_secret
from typing_extensions import Unpack

from pulumi_ray.args import EnvironmentArgs
from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.environment.config_source import SOURCE, configured_as
from pulumi_ray.environment.extends import EXTENDS, Layer
from pulumi_ray.environment.load import load_environment
from pulumi_ray.environment.settings import (
    DEFAULT_NAME,
    NO_ENVIRONMENT,
    EnvironmentSpec,
    secure_value_problems,
    wrapping_problems,
)
from pulumi_ray.environment.validate import environment_problems
from pulumi_ray.kubernetes.labels import from_tags
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import Component, outputs_of
from pulumi_ray.runtime.inputs import with_unknowns
from pulumi_ray.runtime.reporting import RefusedError, report
from pulumi_ray.settings import CONFIG_KEY

# Each SDK takes a while to import, so a stack loads only the ones that it uses.
if TYPE_CHECKING:
    from pulumi_ray.ec2.cluster.component import Ec2RayCluster
    from pulumi_ray.ec2.network.component import RayNetwork
    from pulumi_ray.eks.component import EksCluster
    from pulumi_ray.kubernetes.operator.component import KubeRayOperator
    from pulumi_ray.kubernetes.schedulers.volcano.component import Volcano
    from pulumi_ray.kubernetes.schedulers.volcano.queue_component import VolcanoQueue
    from pulumi_ray.kubernetes.workloads.cluster import RayCluster
    from pulumi_ray.kubernetes.workloads.job import RayJob
    from pulumi_ray.kubernetes.workloads.service import RayService


class RayEnvironment(Component[EnvironmentSpec]):
    """A network, EC2 clusters, EKS, KubeRay, Volcano, queues and workloads, validated as one."""

    outputs: Mapping[str, Any]
    """The outputs of all its parts, in the shape of the stack file, ready to export."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[EnvironmentArgs],
    ) -> None:
        spec = _load_spec(name, settings, opts)
        super().__init__("RayEnvironment", name, spec, opts, shown={})
        # Annotated here: Pulumi evaluates a class's annotations, and these names are not loaded.
        self.network: RayNetwork | None = None
        self.ec2_clusters: dict[str, Ec2RayCluster] = {}
        self.eks: EksCluster | None = None
        self.volcano: Volcano | None = None
        self.operator: KubeRayOperator | None = None
        self.queues: dict[str, VolcanoQueue] = {}
        self.clusters: dict[str, RayCluster] = {}
        self.jobs: dict[str, RayJob] = {}
        self.services: dict[str, RayService] = {}
        workloads: dict[str, dict[str, Any]] = {}
        eks = None
        if spec.kubernetes and spec.kubernetes.eks:
            from pulumi_ray.eks.section import plan_eks

            eks = plan_eks(name, spec, spec.kubernetes, spec.kubernetes.eks, self._child)
        if spec.network or spec.ec2.clusters or (eks and not eks.spec.existing):
            from pulumi_ray.environment.aws_section import declare_aws

            types = chain.from_iterable(eks.instance_types.values()) if eks else ()
            self.network, self.ec2_clusters = declare_aws(name, spec, types, self._child)
        if eks:
            from pulumi_ray.eks.section import declare_eks

            self.eks = declare_eks(name, eks, self.network, self._child)
        if spec.kubernetes:
            from pulumi_ray.kubernetes.section import declare_kubernetes

            self.volcano, self.operator, self.queues, workloads = declare_kubernetes(
                name, spec.kubernetes, from_tags(spec.tags), self.eks, self._child
            )
            vars(self).update(workloads)
        self.outputs = drop_empty(
            {
                "network": self.network and outputs_of(self.network),
                "ec2": _outputs(clusters=self.ec2_clusters),
                "kubernetes": drop_empty({"eks": self.eks and outputs_of(self.eks)})
                | _outputs(queues=self.queues, **workloads),
            }
        )
        self.register_outputs({})

    @classmethod
    def from_config(
        cls, name: str = DEFAULT_NAME, opts: pulumi.ResourceOptions | None = None
    ) -> "RayEnvironment":
        """Declares the environment that the stack's `ray:environment` describes."""
        report(name, secure_value_problems(is_config_secret(CONFIG_KEY)))
        project, key = CONFIG_KEY.split(":")
        settings = pulumi.Config(project).get_object(key)
        if not isinstance(settings, dict):
            raise RefusedError(name, [NO_ENVIRONMENT])
        report(name, wrapping_problems(settings))
        with configured_as(settings):
            if settings.keys() - EnvironmentSpec.model_fields:
                _load_spec(name, settings, opts)  # refuses keys such as `name`, before Python would
            return cls(name, opts=opts, **settings)


def _load_spec(name: str, settings: Mapping[str, object], opts: object) -> EnvironmentSpec:
    arguments = Arguments(name, opts)
    validator = partial(environment_problems, environment=arguments.name)
    spec, placed = load_environment(
        Layer(with_unknowns(arguments.name, settings), SOURCE.get()), validator
    )
    # With one file, a setting's path is enough to find it.
    arguments.report(
        replace(problem, fix=f"{problem.fix} ({place})")
        if place and EXTENDS in settings
        else problem
        for problem, place in placed
    )
    assert spec  # there is none only with an error
    return spec


def _outputs(**sections: Mapping[str, Component[Any]]) -> Json:
    return drop_empty(
        {
            section: {key: outputs_of(component) for key, component in components.items()}
            for section, components in sections.items()
        }
    )
