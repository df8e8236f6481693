"""Everything that differs by the version of Ray, KubeRay or Volcano."""

from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import Version

# The newest Ray whose flags and launcher keys are known here.
NEWEST_RAY = "2.61.0"
OLDEST_RAY = "2.51.1"
DEFAULT_KUBERAY = "1.7.0"
DEFAULT_VOLCANO = "1.15.1"
DEFAULT_PYTHON = "3.12"


@dataclass(frozen=True)
class Supported:
    """The versions of a product that the components deploy."""

    product: str
    oldest: str
    below: str
    in_words: str

    def __contains__(self, version: str) -> bool:
        return Version(self.oldest) <= Version(version) < Version(self.below)


RAY = Supported("Ray", "2.51", "3", "2.51 or a later 2.x")
KUBERAY = Supported("KubeRay", "1.5", "1.8", "1.5 to 1.7")
VOLCANO = Supported("Volcano", "1.11", "1.16", "1.11 to 1.15")
# From the first that has EKS Auto Mode, to the last that a supported Volcano runs on.
KUBERNETES = Supported("Kubernetes", "1.29", "1.36", "1.29 to 1.35")
PYTHON = Supported("Python", "3.10", "3.15", "3.10 to 3.14")


class Since(NamedTuple):
    """The first versions that have a behaviour."""

    ray: str | None = None
    kuberay: str | None = None
    volcano: str | None = None

    def holds(
        self, *, ray: str | None = None, kuberay: str | None = None, volcano: str | None = None
    ) -> bool:
        """Whether the given versions have it. A product that is left out is not compared."""
        pairs = ((ray, self.ray), (kuberay, self.kuberay), (volcano, self.volcano))
        return all(Version(actual) >= Version(first) for actual, first in pairs if actual and first)

    def __str__(self) -> str:
        firsts = (("Ray", self.ray), ("KubeRay", self.kuberay), ("Volcano", self.volcano))
        return " with ".join(f"{name} {first} or later" for name, first in firsts if first)


TOKEN_AUTH = Since(ray="2.52", kuberay="1.5.1")
TOKEN_FROM_SECRET = Since(kuberay="1.6")
# The metrics ports want the token too.
METRICS_TOKEN = Since(ray="2.61")
# One endpoint on the agent that covers the raylet and, on the head, GCS.
UNIFIED_HEALTH_ENDPOINT = Since(ray="2.53")
# Before it, the sidecar has 6379 built in, or its arguments cannot be changed.
AUTOSCALER_GCS_ADDRESS = Since(ray="2.60", kuberay="1.7")
# The operator's own probes follow the start parameters, and before that use the default ports.
INJECTED_PROBES_FOLLOW_PORTS = Since(kuberay="1.6")
# They are HTTP probes, and before that run wget.
INJECTED_HTTP_PROBES = Since(ray="2.53", kuberay="1.6")
TOKEN_BY_DEFAULT = Since(ray="2.61")
KUBERNETES_TOKEN_AUTH = Since(ray="2.55")
GROUP_PRIORITY = Since(ray="2.56")
CRON_JOBS = Since(kuberay="1.6")
# Before it, a time zone is written into the schedule, and the name may be longer.
CRON_TIME_ZONE = Since(kuberay="1.7")
# The feature gate RayJobDeletionPolicy is on by default.
DELETION_POLICY = Since(kuberay="1.6")
# Before it, a finished job's gang keeps its place in the queue.
JOB_FREES_QUEUE = Since(kuberay="1.6")
# Before it, the operator creates a new cluster for a service that is being deleted.
SERVICE_DELETES_IN_FOREGROUND = Since(kuberay="1.6.2")
# Before it, the capacity policy schedules nothing while the queues' limits exceed the nodes.
QUEUES_MAY_EXCEED_NODES = Since(volcano="1.14")
# A pod can be hidden from a node autoscaler while its queue is full.
SCHEDULING_GATES = Since(volcano="1.15")
# The webhook can refuse to delete a queue that has pods.
QUEUE_GUARD = Since(volcano="1.15")
# By the version of Kubernetes, from Volcano's own table.
VOLCANO_FOR_KUBERNETES = {
    "1.32": Since(volcano="1.12"),
    "1.33": Since(volcano="1.13"),
    "1.34": Since(volcano="1.14"),
    "1.35": Since(volcano="1.15"),
}
# Before it, a service's load balancer listens on Serve's own port, whatever `serveService` says.
SERVE_SERVICE_PORTS = Since(kuberay="1.6")
# Before it, Serve takes a number for text, a fraction for a whole number, and more nulls.
SERVE_CONVERTS_LESS = Since(ray="2.55")
# Fields of Serve's config and of a runtime environment that an older Ray ignores.
RAY_FIELDS = {
    name: Since(ray=first)
    for first, names in {
        "2.53": "external_scaler_enabled",
        "2.54": "fallback_strategy label_selector placement_group_bundle_label_selector",
        "2.55": "deployment_actors gang_scheduling_config policy_kwargs initial_backoff_s "
        "backoff_multiplier max_backoff_s",
        "2.56": "controller_options rolling_update_percentage",
        "2.58": "backpressure_config",
        "2.59": "tracing_config",
        "2.60": "enable_reflection max_surge_percent",
        "2.61": "config_id preload_modules",
    }.items()
    for name in names.split()
}
# The schemes and endings of a package's URI that an older Ray refuses.
PACKAGE_FORMS = {
    "http://": Since(ray="2.56"),
    ".tar.gz": Since(ray="2.56"),
    ".tgz": Since(ray="2.56"),
    "local://": Since(ray="2.60"),
    ".tar.xz": Since(ray="2.60"),
}
# By the version of Python. No Ray of an earlier version runs on it.
RAY_FOR_PYTHON = {"3.13": Since(ray="2.45"), "3.14": Since(ray="2.55")}
# The first Ray that has no wheel for a version of Python. It may still be built from source.
RAY_WITHOUT_PYTHON = {"3.10": Since(ray="2.61")}
# Ray's images came later than its wheels. These follow the dates at which their builds were added.
IMAGE_FOR_PYTHON = {"3.13": Since(ray="2.54"), "3.14": Since(ray="2.57")}


def has_wheel(ray: str, python: str) -> bool:
    minor = ".".join(python.split(".")[:2])
    dropped = RAY_WITHOUT_PYTHON.get(minor)
    return RAY_FOR_PYTHON.get(minor, Since()).holds(ray=ray) and not (
        dropped and dropped.holds(ray=ray)
    )


def is_newer_than_known(ray: str | None) -> bool:
    """Whether this Ray may have flags and fields that are not listed here."""
    return bool(ray and Version(ray).release[:2] > Version(NEWEST_RAY).release[:2])
