"""A Ray Serve service on the nodes' own network, in a cluster that has KubeRay already."""

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray import RayService

config = pulumi.Config()
build = pulumi.StackReference(config.require("build_stack"))

namespace = k8s.core.v1.Namespace("ranker", metadata={"name": "ranker"})
# Pulumi gives a changed Secret a new name, so a new key rolls out like a new image.
secret = k8s.core.v1.Secret(
    "ranker",
    metadata={"namespace": namespace.metadata.name},
    string_data={"api-key": config.require_secret("api_key")},
)

service = RayService(
    "ranker",
    ray_version="2.61.0",
    operator={"version": "1.7.0"},
    namespace=namespace.metadata.name,
    image=build.require_output("image"),
    secret_env={"API_KEY": {"secret": secret.metadata.name, "key": "api-key"}},
    serve_config={"applications": [{"name": "ranker", "import_path": "ranker:app"}]},
    workers={"cpu": {"cpu": 4, "memory": "8Gi", "min": 2, "max": 10}},
    host_network=True,
    network_policy=False,  # none covers such pods, so the nodes' firewall must guard Ray's ports
    # Stated once. The flags, probes, Services and Serve's own config follow.
    ports={"gcs": 6380, "dashboard": 8266, "serve": 9000},
    expose="internal",
    allow={"serve": [config.require("clients_cidr")]},
)

pulumi.export("serve_url", service.serve_url)
