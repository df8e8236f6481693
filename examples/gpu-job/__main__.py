"""A GPU training job in a queue, on a cluster that does not exist at the first preview."""

import pulumi
from eks import gpu_cluster

from pulumi_ray import KubeRayOperator, RayJob, Volcano, VolcanoQueue

config = pulumi.Config()

# Whatever is given `volcano`, or something that was, goes to the same cluster and comes after it.
volcano = Volcano("volcano", kubeconfig=gpu_cluster("training", config))
operator = KubeRayOperator("kuberay", volcano=volcano)
queue = VolcanoQueue("training", volcano=volcano, capability={"gpu": 2})

# Volcano starts the head and both workers together or not at all, so no GPU idles for the other.
job = RayJob(
    "finetune",
    ray_version="2.61.0",
    operator=operator,
    queue=queue,
    entrypoint="python train.py --epochs 3",
    runtime_env={"working_dir": config.require("code_url"), "pip": ["torch==2.9.1"]},
    workers={"gpu": {"cpu": 8, "memory": "32Gi", "gpu": 1, "min": 2, "max": 2}},
    deadline_seconds=6 * 60 * 60,
)

pulumi.export("dashboard_command", job.dashboard_command)
