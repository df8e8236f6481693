"""Volcano's names."""

GROUP = "scheduling.volcano.sh"
API_VERSION = f"{GROUP}/v1beta1"
QUEUE_LABEL = "volcano.sh/queue-name"
# KubeRay passes this label on as the priority class of a workload's gang.
PRIORITY_LABEL = "ray.io/priority-class-name"
# Volcano creates these itself.
ROOT_QUEUE, DEFAULT_QUEUE = "root", "default"
