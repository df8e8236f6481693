"""Rules for the values that Ray reads as a pod starts: its variables, and the address of Redis."""

from collections.abc import Iterator

from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import NOTHING
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.rules.manifests.ports import LOOPBACK
from pulumi_ray.rules.shared import invalid_ray_variable
from pulumi_ray.upstream import images
from pulumi_ray.upstream.env_vars import TLS_VARIABLES
from pulumi_ray.upstream.ray_variables import redis_host


@rule("ray-variable", Workload)
def ray_variables(workload: Workload) -> Iterator[Problem]:
    """Ray's own variables have values that it can parse, and TLS has its certificates."""
    switch, *files = TLS_VARIABLES
    for group in workload.groups:
        values = {name: variable.at("value") for name, variable in group.env.items()}
        for name, value in values.items():
            # A stack's variables are validated as settings. Kubernetes fills in $(NAME).
            is_known = workload.context.from_files and value and "$" not in value.text
            if is_known and name != "RAY_REDIS_ADDRESS":  # which has a rule of its own
                yield from invalid_ray_variable(value.path, name, value.text)
        uses_tls = values.get(switch, NOTHING).text.lower() in ("1", "true")
        is_complete = images.is_ray(group.image.text) and not any(
            group.container.at(key) for key in ("envFrom", "command", "args")
        )
        missing = [name for name in files if name not in values]
        if uses_tls and is_complete and missing and not workload.cluster.at("tlsOptions"):
            yield warning(
                values[switch].path,
                f"{switch} is on, but {group.name} lacks {listed(missing)}, so Ray would abort.",
                "Set each to the path of a file that is mounted in the pod.",
            )


@rule("redis-address", Workload)
def redis_address(workload: Workload) -> Iterator[Problem]:
    """The address of Redis is a host and a port, with no user, password or database, and a head
    can reach it. No finding quotes it."""
    head = workload.head
    address = workload.cluster.at("gcsFaultToleranceOptions", "redisAddress")
    address = address or head.env.get("RAY_REDIS_ADDRESS", NOTHING).at("value")
    if not address.text or "$" in address.text or placeholders_in(address.value):
        return
    if not (host := redis_host(address.text)):
        yield error(
            address.path,
            "Ray cannot parse this address of Redis, so the head would abort as it starts.",
            "Write HOST:PORT, or rediss://HOST:PORT for TLS, with no user, password or database.",
        )
    elif host in LOOPBACK and not (head.sidecars or head.pod.at("initContainers")):
        message = f"{host} is the head's own pod, which runs no Redis, so GCS would not start."
        yield warning(address.path, message, "Name the Service or the endpoint of Redis.")
