"""VolcanoQueue: a share of the cluster."""

import pulumi
from typing_extensions import Unpack

from pulumi_ray.args import QueueArgs, VolcanoArgs
from pulumi_ray.core.problems import Problem
from pulumi_ray.render.kubernetes.platform import queue
from pulumi_ray.render.kubernetes.spelling import as_stored
from pulumi_ray.resources.base import accept, spec_behind
from pulumi_ray.resources.kubernetes.base import FORCE, KubernetesComponent, connect, wait_for
from pulumi_ray.resources.kubernetes.charts import Volcano
from pulumi_ray.resources.kubernetes.handover import Declared, ownership, release
from pulumi_ray.resources.kubernetes.queue_tree import QUEUE, QueueTree
from pulumi_ray.review import queue_problems, surroundings_of
from pulumi_ray.spec.kubernetes.platform import OperatorSpec, Platform, QueueSpec, VolcanoSpec


class VolcanoQueue(KubernetesComponent):
    """A Volcano queue, or with `existing` a handle on someone else's."""

    queue_name: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        parent: "VolcanoQueue | pulumi.Input[str] | None" = None,
        volcano: Volcano | VolcanoArgs | None = None,
        object_name: str | None = None,
        context: pulumi.Input[str] | None = None,
        kubeconfig: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[QueueArgs],
    ) -> None:
        """`volcano` is the component, or describes an existing one. It defaults to the parent's."""
        connection, found = connect(context, kubeconfig)
        self._volcano: VolcanoSpec
        self._volcano, more = spec_behind("volcano", VolcanoSpec, volcano, Volcano)
        self._object_name: str = object_name or name
        # Every queue that this one is known to be related to: the webhook judges them together.
        self._family: dict[str, QueueSpec] = {}
        written = {**settings, "parent": parent}
        if isinstance(parent, VolcanoQueue):
            self._family, written["parent"] = parent._family, parent._object_name
            self._volcano = self._volcano if volcano else parent._volcano

        def review(spec: QueueSpec) -> list[Problem]:
            platform = Platform(
                OperatorSpec(), self._volcano, {**self._family, self._object_name: spec}
            )
            surroundings = surroundings_of(platform)
            problems = list(queue_problems(self._object_name, spec, platform, surroundings, []))
            if above := self._family.get(spec.parent or ""):  # whose share the children divide
                found = queue_problems(str(spec.parent), above, platform, surroundings, [])
                problems += [each.under("parent") for each in found]
            return problems

        spec = accept(name, QueueSpec, written, review, [*found, *more])
        self._family[self._object_name] = spec
        super().__init__("VolcanoQueue", name, spec, connection, [volcano, parent], opts)
        queue_name: pulumi.Input[str] = self._object_name
        if spec.existing:
            release(self._live, Declared(name, *QUEUE, self._object_name), self._child())
        else:
            manifest = as_stored(queue(self._object_name, spec))
            # Only the capacity policy has trees.
            live = self._live if self._volcano.policy == "capacity" else None
            tree = live and QueueTree.of(self._cluster, live)
            declared = self._declare(
                name,
                manifest,
                FORCE | ownership() | wait_for("jsonpath={.status.state}=Open"),
                transforms=tree and tree.add(self._object_name, manifest["spec"]),
            )
            queue_name = declared.id.apply(lambda _: self._object_name)
        self._export(queue_name=queue_name)
