"""Volcano and KubeRayOperator: upstream's Helm charts."""

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import Unpack

from pulumi_ray.args import OperatorArgs, VolcanoArgs
from pulumi_ray.component import accept, linked
from pulumi_ray.data import Json, merge
from pulumi_ray.inputs import restored
from pulumi_ray.kubernetes.base import FORCE, KubernetesComponent, Provider, connect, namespace
from pulumi_ray.placeholders import unknowns
from pulumi_ray.render import platform
from pulumi_ray.spec.platform import Connection, OperatorSpec, VolcanoSpec

_REPOSITORIES = {
    "kuberay-operator": "https://ray-project.github.io/kuberay-helm/",
    "volcano": "https://volcano-sh.github.io/helm-charts",
}
_DEPLOYMENT = "kubernetes:apps/v1:Deployment"
_CRD = "kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition"


class _Installation(KubernetesComponent):
    def _install(
        self,
        name: str,
        chart: str,
        spec: OperatorSpec | VolcanoSpec,
        values: Json,
        after: list[pulumi.Resource],
    ) -> None:
        """A Chart, not a Release: Helm neither upgrades KubeRay's CRDs nor spares Volcano's."""
        adopting = self._adopting_provider(name)

        def amend(args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult | None:
            if args.type_ == _DEPLOYMENT:
                probed = platform.with_readiness(dict(args.props))
                return pulumi.ResourceTransformResult(probed, args.opts)
            if args.type_ != _CRD:
                return None
            # Deleting a CRD would delete everyone's clusters or queues with it.
            kept = pulumi.ResourceOptions(retain_on_delete=True, provider=adopting)
            props = merge(dict(args.props), {"metadata": {"annotations": FORCE}})
            return pulumi.ResourceTransformResult(props, args.opts.merge(kept))

        def declare(_: object = None) -> pulumi.Resource:
            return k8s.helm.v4.Chart(
                name,
                name=chart,
                chart=chart,
                version=spec.version,
                namespace=spec.namespace,
                repository_opts={"repo": restored(spec.repository) or _REPOSITORIES[chart]},
                values=restored(values),
                opts=self._child(depends_on=after, transforms=[amend]),
            )

        # A chart cannot be previewed for a cluster that does not exist yet. Recent versions of
        # Pulumi leave it out then; older ones fail.
        known = self._cluster.connection if isinstance(self._cluster, Provider) else Connection()
        if awaited := [each.source for each in unknowns([known.context, known.kubeconfig])]:
            self._late_children.append(pulumi.Output.all(*awaited).apply(declare))
        else:
            declare()

    def _adopting_provider(self, name: str) -> pulumi.ProviderResource:
        """A provider that takes over the CRDs which an earlier installation has left."""
        cluster = None
        if isinstance(self._cluster, Provider):
            connection = self._cluster.connection
        elif self._cluster:
            return self._cluster  # the user's own, whose settings cannot be read back
        else:
            ambient = pulumi.Config("kubernetes")
            cluster = ambient.get("cluster")
            connection = Connection.model_construct(
                context=ambient.get("context"), kubeconfig=ambient.get("kubeconfig")
            )
        opts = self._child(provider=None)
        return Provider(
            f"{name}-crds", connection, opts, cluster=cluster, upsert_existing_objects=True
        )


class Volcano(_Installation):
    """The Volcano scheduler."""

    namespace: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        context: pulumi.Input[str] | None = None,
        kubeconfig: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[VolcanoArgs],
    ) -> None:
        connection, found = connect(context, kubeconfig)
        self._spec = spec = accept(name, VolcanoSpec, settings, found=found)
        super().__init__("Volcano", name, spec, connection, [], opts)
        if spec.installs:
            home = namespace(name, spec.namespace, self._child()) if spec.create_namespace else []
            certificate = self._webhook_certificate(f"{name}-certificate", home)
            self._install(name, "volcano", spec, platform.volcano_values(spec), [certificate])
        self._export(namespace=spec.namespace)

    def _webhook_certificate(self, name: str, after: list[pulumi.Resource]) -> pulumi.Resource:
        """The chart makes it in a Helm hook, and a Chart runs no hooks."""
        metadata: k8s.meta.v1.ObjectMetaArgsDict = {"namespace": self._spec.namespace}
        named: k8s.meta.v1.ObjectMetaArgsDict = {**metadata, "name": platform.CERTIFICATE_MAKER}
        opts = self._child(depends_on=after)
        account = k8s.core.v1.ServiceAccount(name, metadata=named, opts=opts)
        role = k8s.rbac.v1.Role(
            name,
            metadata=named,
            rules=[
                {"api_groups": [""], "resources": ["secrets"], "verbs": ["create", "get", "patch"]}
            ],
            opts=opts,
        )
        binding = k8s.rbac.v1.RoleBinding(
            name,
            metadata=named,
            role_ref={
                "api_group": "rbac.authorization.k8s.io",
                "kind": "Role",
                "name": platform.CERTIFICATE_MAKER,
            },
            subjects=[
                {
                    "kind": "ServiceAccount",
                    "name": platform.CERTIFICATE_MAKER,
                    "namespace": self._spec.namespace,
                }
            ],
            opts=self._child(depends_on=[account, role]),
        )
        return k8s.batch.v1.Job(
            name,
            metadata=named,
            spec=restored(platform.certificate_job(self._spec)),
            # An upgrade replaces it, which `protect` would forbid.
            opts=self._child(depends_on=[binding], replace_on_changes=["spec"], protect=False),
        )


class KubeRayOperator(_Installation):
    """The KubeRay operator, set to schedule through Volcano."""

    namespace: pulumi.Output[str]
    version: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        volcano: Volcano | VolcanoArgs | None = None,
        context: pulumi.Input[str] | None = None,
        kubeconfig: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[OperatorArgs],
    ) -> None:
        """`volcano` is the component, or describes an existing one, or is `{"enabled": False}`."""
        connection, found = connect(context, kubeconfig)
        self._volcano, more = linked("volcano", VolcanoSpec, volcano, Volcano)
        self._spec = spec = accept(name, OperatorSpec, settings, found=[*found, *more])
        super().__init__("KubeRayOperator", name, spec, connection, [volcano], opts)
        if spec.installs:
            shared = isinstance(volcano, Volcano) and self._volcano.creates(spec.namespace)
            create = spec.create_namespace and not shared
            home = namespace(name, spec.namespace, self._child()) if create else []
            values = platform.operator_values(spec, self._volcano)
            self._install(name, "kuberay-operator", spec, values, home)
        self._export(namespace=spec.namespace, version=spec.version)
