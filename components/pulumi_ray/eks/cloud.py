"""What AWS does for one workload on an EKS cluster: its role, and its certificate and DNS name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import invoke_options
from pulumi_ray.aws.policies import s3_policy
from pulumi_ray.aws.preflight import needs_of
from pulumi_ray.aws.roles import attach_managed_policies, inline_policy, new_role
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.ec2.network.component import RayNetwork
from pulumi_ray.eks import ownership, policies, preflight, sizing, validate
from pulumi_ray.eks.named import named_by_workload
from pulumi_ray.eks.node_labels import unmatched_pods
from pulumi_ray.eks.node_pool_rules import pool_problems
from pulumi_ray.eks.node_pools import Sizes
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.cloud import WorkloadRole
from pulumi_ray.kubernetes.features import identity
from pulumi_ray.kubernetes.features.domain import Domain
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec, WorkloadSpec
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, name_suffixes, with_outputs
from pulumi_ray.runtime.outputs import as_output, known
from pulumi_ray.runtime.preflight import Need
from pulumi_ray.runtime.reporting import ignoring_rules_of, report, report_later
from pulumi_ray.settings.parse import without_ignored

_MAX_ROLE_PREFIX = 38


@dataclass(frozen=True)
class EksCloud:
    """The `Cloud` of an EksCluster. A workload's resources go to the cluster's own account."""

    spec: EksSpec
    name: pulumi.Output[str]
    arn: pulumi.Output[str]
    provider: pulumi.ProviderResource | None
    ready: Sequence[pulumi.Resource] = ()
    sizes: Sizes = None
    network: RayNetwork | None = None

    @property
    def _opts(self) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(provider=self.provider)

    @property
    def is_new(self) -> bool:
        return not self.spec.existing

    @property
    def gpu_models(self) -> Mapping[bool, frozenset[str]]:
        return self.spec.node_pools.gpu_models

    def with_node_autoscaler(self, volcano: VolcanoSpec) -> VolcanoSpec:
        return self.spec.with_node_autoscaler(volcano)

    def volcano_problems(self, volcano: VolcanoSpec) -> list[Problem]:
        return list(validate.volcano_problems(self.spec, volcano))

    def workload_problems(self, name: str, spec: WorkloadSpec, platform: Platform) -> list[Problem]:
        demands = list(sizing.workload_demands(name, spec, platform))
        machines, problems = preflight.look_up_machines(demands, self._opts)
        problems += validate.role_problems(spec)
        problems += validate.access_problems(spec, self.spec)
        problems += pool_problems(self.spec, demands, machines, self.sizes)
        problems += unmatched_pods(self.spec, demands)
        if self.network:
            groups = preflight.types_by_group(self.spec, demands, machines)
            with ignoring_rules_of(spec):  # the workload's component does not exist yet
                report_later(name, preflight.offering_problems(groups, self.network, self._opts))
        if isinstance(spec, ServiceSpec):
            if spec.domain:
                problems += preflight.hosted_zone_problems(spec.domain, self._opts)
            report_later(name, ownership.certificate_problems(spec))
        return without_ignored(problems, spec)

    async def workload_needs(
        self, spec: WorkloadSpec, workload: Workload, to_setting: Callable[[KeyPath], KeyPath]
    ) -> list[Need]:
        return await needs_of(named_by_workload(spec, workload, to_setting), self.provider)

    def declare_role(
        self, name: str, workload: str, spec: WorkloadSpec, parent: Child
    ) -> WorkloadRole:
        assert spec.iam
        child, tags = partial(parent, provider=self.provider), with_outputs(spec.tags)
        accounts = identity.accounts(workload, spec)
        trust = policies.pod_trust(as_placeholder("cluster", self.arn), spec.namespace, accounts)
        prefix = f"{workload[: _MAX_ROLE_PREFIX - 1]}-"
        role = new_role(name, trust, spec.roles, tags, child, prefix)
        attached = attach_managed_policies(name, spec.iam.policy_arns, role.name, child)
        if spec.iam.s3_read or spec.iam.s3_write:
            s3 = s3_policy(spec.iam.s3_read, spec.iam.s3_write, as_placeholder("role", role.arn))
            attached.append(inline_policy(f"{name}-s3", role.name, s3, child))

        async def associate() -> list[pulumi.Resource]:
            """Two Outputs may name one account. A preview shows each that it does not know."""
            suffixes = name_suffixes(accounts)
            distinct = {
                await known(account) or suffix: (account, suffix)
                for account, suffix in zip(map(with_outputs, accounts), suffixes, strict=True)
            }
            return attached + [
                aws.eks.PodIdentityAssociation(
                    f"{name}-{suffix}",
                    cluster_name=self.name,
                    namespace=with_outputs(spec.namespace),
                    service_account=account,
                    role_arn=role.arn,
                    tags=tags,
                    opts=child(deleted_by_edits=True),
                )
                for account, suffix in distinct.values()
            ]

        resources = as_output(associate())
        if self.spec.existing:
            report_later(name, preflight.pod_identity_problems(self.name, self._opts))
        return WorkloadRole(role.arn, resources)

    def declare_certificate(
        self, name: str, spec: ServiceSpec, parent: Child
    ) -> pulumi.Output[str]:
        """Each resource is named by the domain, so that a new one comes before the old one goes."""
        assert spec.domain
        zone = self._zone_id(spec.domain)
        name_is_free: pulumi.Output[Any] = as_output(self._refuse_if_taken(name, spec.domain, zone))
        name, child = f"{name}-{spec.domain.name}", partial(parent, provider=self.provider)
        certificate = aws.acm.Certificate(
            name,
            domain_name=spec.domain.name,
            validation_method="DNS",
            tags=with_outputs(spec.tags),
            opts=child(depends_on=name_is_free),
        )
        challenge = certificate.domain_validation_options[0]
        validation = aws.route53.Record(
            f"{name}-validation",
            zone_id=zone,
            name=challenge.resource_record_name,
            type="CNAME",
            records=[challenge.resource_record_value],
            ttl=300,
            # All of an account's certificates for this name share it, and renew by it.
            allow_overwrite=True,
            opts=child(retain_on_delete=True),
        )
        return aws.acm.CertificateValidation(
            name, certificate_arn=certificate.arn, opts=child(depends_on=[validation])
        ).certificate_arn

    def declare_dns_record(
        self, name: str, domain: Domain, balancer: pulumi.Output[str], parent: Child
    ) -> pulumi.Output[str]:
        balancers = aws.lb.get_hosted_zone_id_output(
            load_balancer_type="network", opts=invoke_options(self._opts)
        )
        return aws.route53.Record(
            f"{name}-{domain.name}",
            zone_id=self._zone_id(domain),
            name=domain.name,
            type="A",
            aliases=[{"name": balancer, "zone_id": balancers.id, "evaluate_target_health": False}],
            opts=parent(provider=self.provider, deleted_by_edits=True),
        ).fqdn

    async def _refuse_if_taken(
        self, name: str, domain: Domain, zone: pulumi.Output[str]
    ) -> list[pulumi.Resource]:
        """Raises if the domain has someone else's record. Returns `[]`, for use in `depends_on`."""
        report(name, await ownership.record_problems(domain, zone, self._opts))
        return []

    def _zone_id(self, domain: Domain) -> pulumi.Output[str]:
        return aws.route53.get_zone_output(
            name=domain.zone, private_zone=False, opts=invoke_options(self._opts)
        ).zone_id
