"""RayEnvironment: all of it from one spec."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pulumi
from pulumi.runtime.config import is_config_secret
from typing_extensions import Unpack

from pulumi_ray.args import EnvironmentArgs
from pulumi_ray.core.data import Json, present
from pulumi_ray.render.kubernetes.labels import from_tags
from pulumi_ray.resources.base import Component, Refused, accept, accepted
from pulumi_ray.review import environment_problems
from pulumi_ray.spec import CONFIG_KEY
from pulumi_ray.spec.ec2.network import NetworkSpec
from pulumi_ray.spec.environment import DEFAULT_NAME, NO_ENVIRONMENT, SECURE_VALUE, EnvironmentSpec
from pulumi_ray.spec.kubernetes.section import KubernetesSpec

# Each SDK takes a while to import, so a stack loads only the ones that it uses.
if TYPE_CHECKING:
    from pulumi_ray.resources.aws.cluster import Ec2RayCluster
    from pulumi_ray.resources.aws.network import RayNetwork
    from pulumi_ray.resources.kubernetes.charts import KubeRayOperator, Volcano
    from pulumi_ray.resources.kubernetes.job import RayJob
    from pulumi_ray.resources.kubernetes.queue import VolcanoQueue
    from pulumi_ray.resources.kubernetes.service import RayService
    from pulumi_ray.resources.kubernetes.workloads import RayCluster


class RayEnvironment(Component):
    """A network, EC2 clusters, KubeRay, Volcano, queues and workloads, judged as a whole."""

    outputs: Mapping[str, Any]
    """The outputs of all of these, in the shape of the stack file, for `pulumi.export`."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[EnvironmentArgs],
    ) -> None:
        spec = _accept(name, settings)
        super().__init__("RayEnvironment", name, None, opts)
        # Annotated here: Pulumi evaluates a class's annotations, and these names are not loaded.
        self.network: RayNetwork | None = None
        self.ec2_clusters: dict[str, Ec2RayCluster] = {}
        self.volcano: Volcano | None = None
        self.operator: KubeRayOperator | None = None
        self.queues: dict[str, VolcanoQueue] = {}
        self.clusters: dict[str, RayCluster] = {}
        self.jobs: dict[str, RayJob] = {}
        self.services: dict[str, RayService] = {}
        if spec.network or spec.ec2.clusters:
            self._declare_aws(name, spec)
        if spec.kubernetes:
            self._declare_kubernetes(name, spec.kubernetes, from_tags(spec.tags))

        def of(**sections: Mapping[str, Component]) -> Json:
            return present(
                {
                    section: {key: each._exported for key, each in components.items()}
                    for section, components in sections.items()
                }
            )

        self.outputs = present(
            {
                "network": self.network and self.network._exported,
                "ec2": of(clusters=self.ec2_clusters),
                "kubernetes": of(
                    queues=self.queues,
                    clusters=self.clusters,
                    jobs=self.jobs,
                    services=self.services,
                ),
            }
        )
        self.register_outputs({})

    @classmethod
    def from_config(
        cls, name: str = DEFAULT_NAME, opts: pulumi.ResourceOptions | None = None
    ) -> "RayEnvironment":
        """The environment that the stack's `ray:environment` describes."""
        if is_config_secret(CONFIG_KEY):
            raise Refused(name, [SECURE_VALUE])
        project, key = CONFIG_KEY.split(":")
        settings = pulumi.Config(project).get_object(key)
        if not isinstance(settings, dict):
            raise Refused(name, [NO_ENVIRONMENT])
        return cls(name, opts=opts, **accepted(_accept(name, settings)))

    def _declare_aws(self, name: str, spec: EnvironmentSpec) -> None:
        from pulumi_ray.resources.aws.cluster import Ec2RayCluster
        from pulumi_ray.resources.aws.network import RayNetwork

        network = spec.network or NetworkSpec.model_construct(tags=spec.tags)
        self.network = RayNetwork(name, opts=self._child(), **accepted(network))
        for key, cluster in spec.ec2.clusters.items():
            self.ec2_clusters[key] = Ec2RayCluster(
                f"{name}-{key}", network=self.network, opts=self._child(), **accepted(cluster)
            )

    def _declare_kubernetes(self, name: str, spec: KubernetesSpec, labels: dict[str, str]) -> None:
        from pulumi_ray.resources.kubernetes.base import Provider
        from pulumi_ray.resources.kubernetes.charts import KubeRayOperator, Volcano
        from pulumi_ray.resources.kubernetes.job import RayJob
        from pulumi_ray.resources.kubernetes.namespaces import namespace, release_namespace
        from pulumi_ray.resources.kubernetes.queue import VolcanoQueue
        from pulumi_ray.resources.kubernetes.service import RayService
        from pulumi_ray.resources.kubernetes.workloads import RayCluster

        provider = Provider(name, spec, self._child()) if spec.is_explicit else None
        opts = self._child(provider=provider)
        self.volcano = Volcano(f"{name}-volcano", opts=opts, **accepted(spec.volcano))
        self.operator = KubeRayOperator(
            f"{name}-kuberay", volcano=self.volcano, opts=opts, **accepted(spec.operator)
        )
        for key, queue in spec.queues_parents_first():
            self.queues[key] = VolcanoQueue(
                f"{name}-{key}",
                object_name=key,
                volcano=self.volcano,
                parent=self.queues.get(queue.parent or ""),
                opts=opts,
                **accepted(queue),
            )
        namespaces = {}
        for each in spec.workload_namespaces():
            if spec.create_namespaces:
                namespaces[each] = namespace(name, each, self.operator._live, opts, labels)
            else:
                release_namespace(name, each, self.operator._live, opts)
        components = {"clusters": RayCluster, "jobs": RayJob, "services": RayService}
        for section, key, workload in spec.workloads():
            # A workload that has moved from another section takes the place of what it was.
            earlier = [
                pulumi.Alias(type_=f"ray:index:{component.__name__}")
                for other, component in components.items()
                if key not in getattr(spec, other)
            ]
            after = namespaces.get(workload.namespace)
            getattr(self, section)[key] = components[section](
                f"{name}-{key}",
                object_name=key,
                operator=self.operator,
                queue=self.queues.get(workload.queue or ""),
                opts=self._child(provider=provider, depends_on=after, aliases=earlier),
                **accepted(workload),
            )


def _accept(name: str, settings: Mapping[str, object]) -> EnvironmentSpec:
    return accept(name, EnvironmentSpec, settings, lambda spec: environment_problems(spec, name))
