"""Ray's own verdict on a Serve config or a job's runtime environment, with no cluster."""

import copy
import warnings

from ray._private.runtime_env.py_modules import upload_py_modules_if_needed
from ray._private.runtime_env.working_dir import upload_working_dir_if_needed
from ray._private.utils import parse_runtime_env_for_task_or_actor
from ray.runtime_env import RuntimeEnv
from ray.serve._private.application_state import override_deployment_info
from ray.serve._private.config import DeploymentConfig, ReplicaConfig
from ray.serve._private.deployment_info import DeploymentInfo
from ray.serve.config import AutoscalingPolicy, HTTPOptions
from ray.serve.schema import ServeDeploySchema

REFUSED = object()


def outcome(reader, written):
    """What Ray makes of it, to compare, or REFUSED."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return reader(copy.deepcopy(written))
        except (ValueError, TypeError, AttributeError, NotImplementedError):
            return REFUSED


def _environment(written):
    read = parse_runtime_env_for_task_or_actor(written) or {}
    return {key: value for key, value in read.items() if key in RuntimeEnv.known_fields}


def submitted(env):
    """The steps of `submit_job`, but for the upload itself."""
    for upload in (upload_working_dir_if_needed, upload_py_modules_if_needed):
        upload(env, include_gitignore=False, upload_fn=lambda *_, **__: None)
    return _environment(env)


def served(written):
    """The dashboard's steps, and then the controller's as it builds each application."""
    config = ServeDeploySchema.model_validate(written)
    HTTPOptions(**config.http_options.model_dump())
    return [config.model_dump(exclude={"applications"}), *map(_application, config.applications)]


def _application(app):
    policy = app.autoscaling_policy and AutoscalingPolicy(**app.autoscaling_policy).model_dump()
    in_code = {deployment.name: _in_code() for deployment in app.deployments}
    built = override_deployment_info(in_code, app)
    own = app.model_dump(exclude={"deployments", "runtime_env", "autoscaling_policy"})
    return [own, policy, _environment(app.runtime_env), *map(_deployment, built.values())]


def _in_code():
    """A deployment that asks for nothing by itself."""
    replica = ReplicaConfig.create("module.Class", ray_actor_options={"num_cpus": 0})
    return DeploymentInfo(DeploymentConfig(), replica, 0, "job", version="1")


def _deployment(info):
    replica = vars(info.replica_config)
    options = replica["ray_actor_options"]
    options["runtime_env"] = _environment(options.get("runtime_env"))
    return [info.deployment_config.model_dump(exclude={"user_configured_option_names"}), replica]
