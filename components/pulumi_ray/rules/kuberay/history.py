"""What KubeRay refuses in the options of the history server's collector."""

from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule
from pulumi_ray.formats.located import NOTHING
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.rules.kuberay.validation import refused

_MANAGED = """POD_IP FQ_RAY_IP RAY_CLUSTER_NAME RAY_CLUSTER_NAMESPACE RAY_ROLE OWNER_KIND OWNER_NAME
    EVENTS_PORT"""
_AZURE = ("AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT_URL")
_AZURE_BY_MODE = {
    "connection_string": _AZURE[:1],
    "workload_identity": _AZURE[1:],
    "default": _AZURE[1:],
}
_NEEDED_BY_BACKEND = {
    "gcs": ("GCS_BUCKET",),
    "s3": ("S3_REGION",),
    "aliyunoss": ("OSS_BUCKET", "OSS_ENDPOINT", "OSS_REGION"),
}


@rule("history-settings", Workload)
def history_settings(workload: Workload) -> Iterator[Problem]:
    """The history server's collector has an image, a storage backend and that backend's variables,
    and none of those that KubeRay sets."""
    if not (options := workload.cluster.at("historyServerOptions")):
        return
    collector = options.at("collectorOptions")
    env = collector.at("env").by_name
    for name in _MANAGED.split():
        yield from refused(env.get(name, NOTHING), f"since it sets {name} itself")
    given = {name for name, each in env.items() if each.at("value").text or each.at("valueFrom")}
    backend, mode = (
        env.get(name, NOTHING).at("value").text.lower()
        for name in ("STORAGE_BACKEND", "AZURE_STORAGE_AUTH_MODE")
    )
    missing = [] if collector.at("image").text else ["an image"]
    missing += [] if backend else ["a plain value for STORAGE_BACKEND"]
    missing += [name for name in _NEEDED_BY_BACKEND.get(backend, ()) if name not in given]
    either = _AZURE_BY_MODE.get(mode.strip(), _AZURE)
    if backend == "azureblob" and given.isdisjoint(either):
        missing.append(listed(either, "or"))
    if missing and not holds_pending(collector.at("env").value):
        message = f"KubeRay refuses a collector without {listed(missing)}, and starts nothing."
        yield error(collector.path, message, "Add that to collectorOptions.")
