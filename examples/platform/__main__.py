"""What a platform team installs once: KubeRay, Volcano, and a queue and a namespace per team."""

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray import KubeRayOperator, Volcano, VolcanoQueue

GPUS = {"vision": 6, "search": 2}

volcano = Volcano("volcano", policy="capacity", reclaim=True)
KubeRayOperator("kuberay", version="1.7.0", volcano=volcano)

# A team may borrow what the others leave idle, and gives it back when they need it.
everyone = VolcanoQueue("ml", volcano=volcano, deserved={"cpu": 96, "gpu": 8})
for team, gpus in GPUS.items():
    queue = VolcanoQueue(team, parent=everyone, deserved={"cpu": 12 * gpus, "gpu": gpus})
    namespace = k8s.core.v1.Namespace(team, metadata={"name": team})
    pulumi.export(team, {"queue": queue.queue_name, "namespace": namespace.metadata.name})

pulumi.export("vpn_cidr", pulumi.Config().require("vpn_cidr"))
