"""VolcanoQueue: a share of the cluster."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pulumi
from typing_extensions import Unpack

from pulumi_ray.args import QueueArgs, VolcanoArgs
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import Problem
from pulumi_ray.kubernetes.client.annotations import FORCE, wait_for
from pulumi_ray.kubernetes.component import KubernetesComponent, Plan, connect, custom_resource
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.kubernetes.ownership.claims import ADOPTABLE
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.preflight.queues import queue_need
from pulumi_ray.kubernetes.schedulers.volcano import gates
from pulumi_ray.kubernetes.schedulers.volcano.component import (
    Volcano,
    parse_volcano_argument,
    uncap_root_queue,
)
from pulumi_ray.kubernetes.schedulers.volcano.queue_claims import queue_to_claim, release_queue
from pulumi_ray.kubernetes.schedulers.volcano.queue_tree import Member, QueueTree
from pulumi_ray.kubernetes.schedulers.volcano.queues import queue_manifest, queue_problems
from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import handle_of
from pulumi_ray.runtime.late_validation import validate_when_resolved
from pulumi_ray.runtime.outputs import in_background
from pulumi_ray.runtime.preflight import require_in_background

if TYPE_CHECKING:  # which would load AWS's SDK
    from pulumi_ray.eks.component import EksCluster


class VolcanoQueue(KubernetesComponent[QueueSpec]):
    """A Volcano queue, or with `existing` a handle on someone else's."""

    queue_name: pulumi.Output[str]
    """Its name in Kubernetes, for a workload's `queue` in another stack."""

    def __init__(
        self,
        name: str,
        *,
        parent: "VolcanoQueue | pulumi.Input[str] | None" = None,
        volcano: Volcano | VolcanoArgs | None = None,
        object_name: str | None = None,
        eks: "EksCluster | None" = None,
        context: pulumi.Input[str] | None = None,
        kubeconfig: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[QueueArgs],
    ) -> None:
        """`volcano` is the component, or describes an existing one. It defaults to the parent's."""
        arguments = Arguments(name, opts)
        connection = connect(arguments, context, kubeconfig, eks)
        own_name = arguments.object_name(object_name)
        platform = Platform(volcano=parse_volcano_argument(arguments, volcano, eks))
        written = {**settings, "parent": parent}
        if isinstance(parent, VolcanoQueue):
            parent_handle = handle_of(parent)
            # Relatives share one dict of queues, since the webhook validates them together.
            platform = replace(
                platform if volcano else parent_handle.platform,
                queues=parent_handle.platform.queues,
            )
            written["parent"] = parent_handle.object_name
        spec = arguments.accept(QueueSpec, written, partial(_problems, own_name, platform))
        platform.queues[own_name] = spec
        self._declare_plan(
            name, Plan(spec, platform, own_name, connection, [volcano, parent, eks]), opts
        )

    def _declare_plan(
        self, name: str, plan: Plan[QueueSpec], opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__("VolcanoQueue", name, plan, opts)
        spec, own_name = plan.spec, plan.object_name
        queue_name: pulumi.Input[str] = own_name
        if spec.existing:
            in_background(release_queue(name, own_name, self._live, self._child()))
            require_in_background(name, self, queue_need(name, own_name, (), self._live))
        else:
            manifest, is_kept = like_kuberay(queue_manifest(own_name, spec)), spec.keep_on_destroy
            claim = self._claim_ownership(name, queue_to_claim(name, manifest, is_kept, self._live))
            parent = spec.parent
            if (
                parent
                and not isinstance(parent, DeferredText)
                and parent not in plan.platform.queues
            ):
                require_in_background(name, self, queue_need(name, parent, ("parent",), self._live))
            # An environment asks who uses a queue before it lets an edit delete it. Nothing can ask
            # at a destroy, or when this component leaves a program.
            keeper = plan.keeper if plan.keeper and not self._retained else self
            opts = self._child(
                depends_on=validate_when_resolved(
                    name, spec, partial(_problems, own_name, plan.platform)
                ),
                deleted_with=keeper if is_kept or self._retained else None,
            )
            if plan.platform.volcano.policy == "capacity":  # the only policy with trees of queues
                member = Member(name, manifest["spec"], claim, self._never_kept())
                opts = opts.merge(QueueTree.of(self._cluster).add(own_name, member))
            annotations = FORCE | ADOPTABLE | wait_for("jsonpath={.status.state}=Open")
            declared = custom_resource(name, manifest, annotations, opts)
            if plan.platform.volcano.gates_pods and (uncommon := gates.uncommon_resources(spec)):
                uncap_root_queue(name, uncommon, self._patch_options())
            queue_name = declared.id.apply(lambda _: own_name)
        self._export(queue_name=queue_name)


def _problems(name: str, platform: Platform, spec: QueueSpec) -> list[Problem]:
    platform = replace(platform, queues={**platform.queues, name: spec})
    context = platform.scheduler.cluster_context(platform.operator.version)
    problems = list(queue_problems(name, platform, context))
    if spec.parent and spec.parent != name and spec.parent in platform.queues:
        # A new child may make the children exceed their parent's share.
        of_parent = queue_problems(spec.parent, platform, context)
        problems += [problem.under("parent") for problem in of_parent]
    return problems
