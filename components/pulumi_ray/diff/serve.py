"""Describes what an edit of a RayService's Serve config does to its running applications."""

from collections.abc import Iterator

from pulumi_ray.core.data import Json, differences, dig
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.diff import clusters
from pulumi_ray.diff.causes import Cause, format_causes
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import Step, is_hidden
from pulumi_ray.formats.located import Located

REMOVED, REDEPLOYED, RECONFIGURED = "Removed", "Redeployed", "Reconfigured"

_IN_PLACE = (
    "Its replicas are replaced on the running cluster, and the old ones may stop before the new "
    "ones fit or start."
)
_CONFIG = ("spec", "serveConfigV2")
# Serve builds the application again for these (`get_app_code_version`), or starts a deployment's
# replicas again (`DeploymentVersion.requires_actor_restart`).
_REDEPLOYING = ("import_path", "runtime_env", "args", "autoscaling_policy")
_REDEPLOYING_IN_DEPLOYMENT = (
    *("ray_actor_options", "max_replicas_per_node", "gang_scheduling_config"),
    *("placement_group_", "request_router_config", "deployment_actors"),
)


def application_changes(service: Step, is_moving: bool) -> Iterator[tuple[str, str]]:
    """Yield a label and a line for each application that an update removes, restarts or alters.

    If the service `is_moving` to a new cluster, the old one serves until that is ready.
    """
    outcome = "The new cluster runs the new version." if is_moving else _IN_PLACE
    title = clusters.object_title(service)
    old, new = (_applications(side) for side in (service.old, service.new))
    if old is None or new is None:
        if old != {} and _config_differs(service):
            why = "its Serve config changes, and is secret or not known yet"
            yield REDEPLOYED, f"perhaps every application of {title}: {why}."
        return
    for name, before in old.items():
        application = f"the application {code(name)} of {title}"
        if name not in new:
            yield REMOVED, f"{application}. It stops serving."
            continue
        causes = [
            Cause(path, dig(before, *path), dig(new[name], *path))
            for path in differences(before, new[name])
        ]
        if redeploying := [cause for cause in causes if _redeploys(cause.path)]:
            yield REDEPLOYED, f"{application}. {outcome}{format_causes(redeploying)}"
        elif altering := [cause for cause in causes if _reconfigures(cause.path)]:
            effect = outcome if is_moving else "Its replicas keep running."
            yield RECONFIGURED, f"{application}. {effect}{format_causes(altering)}"


def _applications(manifest: Located) -> dict[str, Json] | None:
    """Return the applications and their deployments by name, or None if they cannot be read."""
    text = manifest.at(*_CONFIG)
    if is_hidden([text.value, manifest.at("spec").text]):
        return None
    workload = clusters.workload_of(manifest)
    if not (workload and text.text):
        return {}
    if not workload.serve_config:
        return None
    return {
        application.at("name").text or "default": application.value
        | {"deployments": _by_name(application.at("deployments"))}
        for application in workload.serve_config.at("applications").items
        if application.entries
    }


def _by_name(deployments: Located) -> Json:
    return {name: deployment.value for name, deployment in deployments.by_name.items()}


def _config_differs(service: Step) -> bool:
    """Two secrets read the same, but Pulumi names the property that differs."""
    is_named = "spec.serveConfigV2" in service.properties
    return is_named or service.old.at(*_CONFIG).value != service.new.at(*_CONFIG).value


def _redeploys(path: KeyPath) -> bool:
    match path:
        case ("deployments", _, "autoscaling_config", "policy", *_):
            return True
        case ("deployments", _, str(key), *_):
            return key.startswith(_REDEPLOYING_IN_DEPLOYMENT)
    return path[0] in _REDEPLOYING


def _reconfigures(path: KeyPath) -> bool:
    return path == ("route_prefix",) or path[2:3] == ("user_config",)
