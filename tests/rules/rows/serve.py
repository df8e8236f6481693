"""Serve's config, runtime environments, the paths in them, and demand."""

from pulumi_ray.core.yaml_writer import to_yaml
from tests.rules.support import AUTOSCALED, env, error, group, job, service, silent, warning

ZIP = "s3://code/a.zip"
CODE = {"volumeMounts": [{"name": "code", "mountPath": "/mnt/code"}]}
VOLUME = {"volumes": [{"name": "code", "emptyDir": {}}]}
HTTP = {"submissionMode": "HTTPMode"}


def on(version):
    image = group(image=f"rayproject/ray:{version}")
    return {"head": image, "worker": image, "spec": {"rayVersion": version}}


def serving(*applications, top=(), **cluster):
    listed = [{"import_path": "a:app", **each} for each in applications or [{}]]
    config = to_yaml({"applications": listed, **dict(top)})
    return service(own={"serveConfigV2": config}, **cluster)


def deployed(cluster=(), **options):
    return serving({"deployments": [{"name": "Pricer", **options}]}, **dict(cluster))


def actor(cluster=(), replicas=1, **options):
    return deployed(cluster, num_replicas=replicas, ray_actor_options=options)


def bundles(*amounts, strategy="PACK", **options):
    amounts = [{"CPU": each} for each in amounts]
    return deployed(placement_group_bundles=amounts, placement_group_strategy=strategy, **options)


def running(own=(), head=None, **runtime_env):
    return job(head, own={"runtimeEnvYAML": to_yaml(runtime_env), **dict(own)})


def submitter(**container):
    container = {"name": "submitter", "image": "rayproject/ray:2.60.1", **container}
    pod = {"restartPolicy": "Never", "containers": [container], **VOLUME}
    return {"submitterPodTemplate": {"spec": pod}}


def with_limits(**more):
    return {"worker": group(resources={"limits": {"cpu": 2, "memory": "4Gi", **more}})}


def two_deployments(replicas):
    options = {"num_replicas": replicas, "ray_actor_options": {"num_cpus": 1}}
    return serving({"deployments": [{"name": name, **options} for name in ("Pricer", "Ranker")]})


MOUNTING = group(pod=VOLUME, **CODE)
LICENSED = {"worker": group({"resources": """'{"licence": 1}'"""})}
GPU = with_limits(**{"nvidia.com/gpu": 1})

CONFIG = [
    error("service-settings", "no serveConfigV2", service(own={"serveConfigV2": None})),
    error("service-settings", "no applications", service(own={"serveConfigV2": "# later"})),
    error("serve-config", "Did you mean EveryNode?", serving(top={"proxy_location": "everynode"})),
    error(
        "serve-config",
        "Did you mean import_path?",
        service(own={"serveConfigV2": "applications: [{importPath: a.app}]"}),
    ),
    error("serve-config", "route_prefix / too, which is the default", serving({"name": "a"}, {})),
    error("serve-config", "the name default", serving({"route_prefix": "/a"}, {})),
    error("serve-config", "Move it up, to http_options", serving({"port": 8000})),
    error("serve-config", "max_replicas is 1 by", deployed(autoscaling_config={"min_replicas": 2})),
    error("serve-config", "only whole ones", actor(GPU, num_gpus=1.5, replicas=None))._replace(
        beside="demand-unmet"
    ),
    error("serve-config", "Use num_cpus", actor(resources={"CPU": 1})),
    error("serve-config", "takes 1 CPU from the first bundle", bundles(0.5, ray_actor_options={})),
    error("serve-config", "must be text", serving({"name": 1})),
    silent("a number that an older Serve takes for text", serving({"name": 1}, **on("2.54.0"))),
    warning(
        "serve-config",
        "as of Ray",
        serving({"logging_config": {"colour": True}}, **on("2.99.0")),
    )._replace(beside="token-missing"),
    silent(
        "two applications with no route",
        serving(*({"name": n, "route_prefix": None} for n in "ab")),
    ),
    warning("no-effect", "Move it under ray_actor_options", deployed(num_gpus=1)),
    warning("no-effect", "Use max_ongoing_requests", deployed(max_concurrent_queries=5)),
    warning("no-effect", "Ray 2.60.1 has no config_id yet", serving(top={"config_id": 1})),
    warning(
        "no-effect", "no field location", serving(top={"http_options": {"location": "HeadOnly"}})
    ),
    warning("no-effect", "Move it up", serving({"runtime_env": {"deployments": []}})),
]
ENVIRONMENTS = [
    warning("no-effect", "Did you mean env_vars?", running(envVars={"A": "1"})),
    warning("no-effect", "does not submit", running({"submissionMode": "InteractiveMode"}, pip=1)),
    warning("no-effect", "does not submit", running(submitter(command=["mine"]), pip=["a"])),
    silent("a plugin's key", running(head=group(env=env(RAY_RUNTIME_ENV_PLUGINS="[]")), mine=1)),
    error("runtime-env", "WORKERS must be text", running(env_vars={"WORKERS": 4})),
    error("runtime-env", "pip and conda", running(pip=["a"], conda="base")),
    error(
        "runtime-env",
        "has its application's too",
        serving(
            {
                "runtime_env": {"working_dir": ZIP},
                "deployments": [
                    {"name": "a", "ray_actor_options": {"runtime_env": {"image_uri": "a:1"}}}
                ],
            }
        ),
    ),
    error("runtime-env", "does not end in .zip", running(working_dir="https://example.com/a.git")),
    error("runtime-env", "by git+https", running(py_modules=["git+https://example.com/a.zip"])),
    error("runtime-env", "absolute path", running(working_dir="local://code")),
    error(
        "runtime-env",
        "Ray 2.55.0 refuses .tgz",
        serving({"runtime_env": {"working_dir": "s3://code/a.tgz"}}, **on("2.55.0")),
    ),
    silent("a signed URI", running(working_dir="https://example.com/a.zip?signature=1")),
    warning(
        "runtime-env",
        "expands ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}",
        running(working_dir=ZIP, pip=["-r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/a.txt"]),
    ),
    silent("no shell on the way", running(HTTP, env_vars={"PATH": "/a:${PATH}"})),
    silent("a variable of the submitter", running(submitter(env=env(AT=ZIP)), working_dir="$AT")),
    warning("env-credential", "HF_TOKEN looks like", running(env_vars={"HF_TOKEN": "hunter22"})),
    warning(
        "env-credential",
        "DB_PASSWORD looks like",
        actor(runtime_env={"env_vars": {"DB_PASSWORD": "hunter22"}}),
    ),
]
PATHS = [
    error("local-path", "py_modules has the plain path", actor(runtime_env={"py_modules": ["a"]})),
    error("local-path", "the dashboard uploads", running(HTTP, MOUNTING, working_dir="/mnt/code")),
    error("local-path", "as a list", running(pip="torch==2.9.1")),
    warning(
        "local-path",
        "submitter's container, which lacks the volume",
        running({"submissionMode": "SidecarMode"}, MOUNTING, py_modules=["/mnt/code/a"]),
    ),
    warning("local-path", "Ray's own image", running(working_dir="./train")),
    warning("local-path", "lacks the volume", running(head=MOUNTING, conda="/mnt/code/env.yml")),
    warning("local-path", "Serve's controller", serving({"runtime_env": {"pip": "needs.txt"}})),
    warning(
        "local-path",
        "not looked for in the working_dir",
        running(submitter(image="example/code:1"), working_dir=ZIP, pip="needs.txt"),
    ),
    warning("local-path", "WORKING_DIR}/needs.txt", running(pip=["-r needs.txt"])),
    silent("mounted in both", running(submitter(**CODE), MOUNTING, working_dir="/mnt/code/a")),
    silent("in the image", running(submitter(image="example/code:1"), working_dir="/app")),
    silent("a file on the head", running(HTTP, MOUNTING, pip="/mnt/code/needs.txt")),
]
DEMAND = [
    warning("demand-unmet", "Pricer needs 3 CPU in one pod", actor(num_cpus=3)),
    warning("demand-unmet", "small has 2 CPU and 0 GPU", actor(num_gpus=1)),
    warning("demand-unmet", "8Gi memory", actor(memory=2**33)),
    warning("demand-unmet", "2 licence", actor(LICENSED, resources={"licence": 2})),
    warning("demand-unmet", "the accelerator L4", actor(accelerator_type="L4")),
    warning(
        "demand-unmet",
        "small has no pods",
        actor({"worker": GPU["worker"] | {"suspend": True}}, num_gpus=1),
    ),
    warning(
        "demand-unmet",
        "room for 4 such at most: 1 x 1 in the head + 3 x 1 in worker group small",
        actor({"spec": AUTOSCALED}, replicas=5, num_cpus=1.5),
    ),
    warning(
        "demand-unmet",
        "room for 2",
        deployed(num_replicas=3, max_replicas_per_node=1, ray_actor_options={"num_cpus": 0.1}),
    ),
    warning(
        "demand-unmet", "6 CPU together (3 x 1 for Pricer + 3 x 1 for Ranker)", two_deployments(3)
    ),
    warning("demand-unmet", "A bundle of Pricer needs 3 CPU", bundles(1, 3)),
    warning("demand-unmet", "needs 3 CPU in one pod", bundles(1, 2, strategy="STRICT_PACK")),
    warning("demand-unmet", "each of the 3 bundles", bundles(1, 1, 1, strategy="STRICT_SPREAD")),
    warning("demand-unmet", "entrypoint needs 1 GPU", job(own={"entrypointNumGpus": 1})),
    warning("demand-unmet", "1 licence", job(own={"entrypointResources": '{"licence": 1}'})),
    silent("exactly full", two_deployments(2)),
    silent("tenths that add up", actor(replicas=40, num_cpus=0.1)),
    silent("as many as the group may grow to", actor({"spec": AUTOSCALED}, 4, num_cpus=2)),
    silent("more CPUs than the limit", actor({"worker": group({"num-cpus": "8"})}, num_cpus=8)),
    silent(
        "a group's own resources",
        actor({"worker": group(spec={"resources": {"GPU": "1"}})}, num_gpus=1),
    ),
    silent("a fraction that KubeRay rounds up", actor(with_limits(cpu="2500m"), num_cpus=3)),
    silent("a custom resource", actor(LICENSED, resources={"licence": 1})),
    silent("a GPU of some type", actor(GPU, num_gpus=1, accelerator_type="L4")),
    silent("a resource of Ray's own", actor(resources={"node:__internal_head__": 0.1})),
]
ROWS = [*CONFIG, *ENVIRONMENTS, *PATHS, *DEMAND]
