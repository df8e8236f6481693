"""What one part of a file asks for and no other supplies, and values that fail at the start."""

from tests.rules.rows.serve import ZIP, actor, running, serving
from tests.rules.support import (
    AUTOSCALED,
    HEAD_START,
    cluster,
    env,
    error,
    group,
    job,
    launcher,
    ports,
    silent,
    warning,
)

TYPE, ARCH = "node.kubernetes.io/instance-type", "kubernetes.io/arch"
LLM_IMAGE = "rayproject/ray-llm:2.60.1-py312-cu130"
AT_ZERO = {"replicas": 0, "minReplicas": 0}


def on_nodes(instance_type=None, gpus=1, params=(), spec=(), cpu=2, **container):
    limits = {"cpu": cpu, "memory": "4Gi", "nvidia.com/gpu": gpus}
    pod = {"nodeSelector": {TYPE: instance_type}} if instance_type else {}
    return group(params, pod, spec=spec, resources={"limits": limits}, **container)


def llm(worker, **config):
    model = {"model_loading_config": {"model_id": "chat"}, **config}
    application = {"import_path": "ray.serve.llm:build_openai_app"}
    return serving(application | {"args": {"llm_configs": [model]}}, worker=worker)


def asking_for(model, worker, **spec):
    return actor({"worker": worker, "spec": spec}, num_gpus=1, accelerator_type=model)


def selecting(selector, **worker):
    return actor({"worker": on_nodes("g5.xlarge", **worker)}, label_selector=selector)


def head_on(selector, annotations=(), **spec):
    head = group(pod={"nodeSelector": selector})
    head["template"]["metadata"] = {"annotations": dict(annotations)}
    return cluster(head, spec=spec)


def tagged(image):
    return launcher({"docker.image": image})


def with_redis(address):
    return cluster(spec={"gcsFaultToleranceOptions": {"redisAddress": address}})


def downloading(*egress):
    rules = {"egressRules": list(egress)}
    policy = {"networkPolicy": {"head": rules, "worker": rules}}
    return job(spec=policy, own={"runtimeEnvYAML": f"working_dir: {ZIP}"})


def named(source):
    return {"model_loading_config": {"model_id": "chat", "model_source": source}}


EIGHT = {"tensor_parallel_size": 8}
L4 = on_nodes("g6.xlarge", image=LLM_IMAGE)
STATED = {"resources": """'{"accelerator_type:A10G": 1}'"""}
GPUS = [
    warning("demand-unmet", "small has L4", asking_for("A10G", on_nodes("g6.xlarge"))),
    warning("demand-unmet", "no GPU that Ray calls so", asking_for("A100-80G", on_nodes())),
    silent("the nodes have the model", asking_for("L4", on_nodes("g6.xlarge"))),
    silent("the nodes may have any model", asking_for("L4", on_nodes())),
    warning(
        "demand-unmet",
        "leave worker group small at zero",
        asking_for("A10G", on_nodes("g5.xlarge", spec=AT_ZERO), **AUTOSCALED),
    ),
    silent(
        "the group states its model",
        asking_for("A10G", on_nodes(params=STATED, spec=AT_ZERO), **AUTOSCALED),
    ),
    warning(
        "demand-unmet",
        "The entrypoint needs the accelerator H100",
        job(
            worker=on_nodes("g5.xlarge"),
            own={"entrypointResources": '{"accelerator_type:H100": 1}'},
        ),
    ),
    warning("demand-unmet", "chat needs the accelerator A10G", llm(L4, accelerator_type="A10")),
    warning("demand-unmet", "2 x 1 GPU", llm(L4, engine_kwargs={"tensor_parallel_size": 2})),
    warning("demand-unmet", "2 x 1 GPU", llm(L4, engine_kwargs={"pipeline_parallel_size": 2})),
    warning("demand-unmet", "2 replicas", llm(L4, deployment_config={"num_replicas": 2})),
    silent(
        "an engine may span pods",
        llm(L4 | {"replicas": 2}, engine_kwargs={"tensor_parallel_size": 2}, accelerator_type="L4"),
    ),
    silent(
        "a model with its own bundles",
        llm(group(image=LLM_IMAGE), placement_group_config={"bundles": [{"CPU": 1}]}),
    ),
    warning(
        "demand-unmet",
        "1 replica of 8 x 1 GPU",
        llm(L4, engine_kwargs=EIGHT, deployment_config={"autoscaling_config": {"min_replicas": 0}}),
    ),
    warning(
        "demand-unmet",
        "needs 2 GPU in one pod",
        llm(L4, placement_group_config={"bundles": [{"GPU": 1}] * 2, "strategy": "STRICT_PACK"}),
    ),
    warning("llm-exceeds-gpu", "about 134 GiB", llm(L4, **named("Qwen/Qwen2.5-72B-Instruct"))),
    silent("a model that fits", llm(L4, **named("Qwen/Qwen2.5-7B-Instruct"))),
    silent("a quantized model", llm(L4, **named("Qwen/Qwen2.5-32B-Instruct-AWQ"))),
    warning(
        "llm-exceeds-gpu",
        "T4 has no bfloat16",
        llm(on_nodes("g4dn.xlarge", image=LLM_IMAGE), engine_kwargs={"dtype": "bfloat16"}),
    ),
    error("pip", "not a requirement", llm(L4, runtime_env={"pip": ["vllm=0.11"]})),
    warning("gpu-not-requested", "ask for none", cluster(group({"num-gpus": "1"}))),
    warning("llm-engine-missing", "needs vLLM", llm(on_nodes())),
    silent("the model installs vLLM", llm(on_nodes(), runtime_env={"pip": ["vllm"]})),
    warning("label-unmatched", "tier=gold", selecting({"tier": "gold"})),
    warning("label-unmatched", "in(L4, T4)", selecting({"ray.io/accelerator-type": "in(L4, T4)"})),
    silent("a group's label", selecting({"tier": "in(a,b)"}, spec={"labels": {"tier": "b"}})),
    silent("a label that no group has, negated", selecting({"tier": "!gold"})),
    silent("a label that Ray detects", selecting({"ray.io/accelerator-type": "A10G"})),
]

POOL = {"karpenter.sh/nodepool": "general"}
REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
ARM = "rayproject/ray:2.60.1-aarch64"
NODES = [
    warning("node-too-small", "g5.xlarge has 1", cluster(worker=on_nodes("g5.xlarge", gpus=2))),
    warning("node-too-small", "has 4 cpu for 4", cluster(worker=on_nodes("g5.xlarge", cpu=4))),
    warning("node-too-small", "m6i.xlarge has 0", cluster(worker=on_nodes("m6i.xlarge"))),
    silent("four GPUs", cluster(worker=on_nodes("g5.12xlarge", gpus=4))),
    silent("a type of unknown size", cluster(worker=on_nodes("g9.xlarge", gpus=4, cpu=99))),
    warning("head-evictable", "Karpenter may evict", head_on(POOL)),
    warning("head-evictable", "Spot", head_on({"karpenter.sh/capacity-type": "spot"})),
    warning(
        "head-evictable",
        "cluster autoscaler",
        head_on({}, {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}),
    ),
    silent("a pinned head", head_on(POOL, {"karpenter.sh/do-not-disrupt": "true"})),
    silent("a cluster that outlives its head", head_on(POOL, **REDIS)),
    warning("image-architecture", "is for arm64", cluster(worker=on_nodes("g5.xlarge", image=ARM))),
    warning(
        "image-architecture",
        "is for x86_64",
        cluster(worker=group(pod={"nodeSelector": {ARCH: "arm64"}}, image="a.io/b:1-amd64")),
    ),
    silent("an image for Arm on Arm", cluster(worker=on_nodes("g5g.xlarge", image=ARM))),
    warning("image-architecture", "the head runs it on x86_64", tagged(ARM)),
]

ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com/train:1"
COPY = {"setup_commands": ["aws s3 cp s3://data/a ~/a"]}
SOURCES = [
    warning("image-exists", "ray-ml", cluster(worker=group(image="rayproject/ray-ml:2.60.1-gpu"))),
    warning("image-exists", "whole version", tagged("rayproject/ray:2.60")),
    warning("image-exists", "then Python", tagged("rayproject/ray:2.60.1-gpu-py312")),
    warning("image-exists", "py312-gpu", tagged("rayproject/ray:2.60.1-py3.12")),
    warning("image-exists", "cu122", tagged("rayproject/ray:2.60.1-py312-cu122")),
    warning("image-exists", "Python 3.10 or later", tagged("rayproject/ray:2.60.1-py39")),
    warning("image-exists", "version of CUDA", tagged("rayproject/ray-llm:2.60.1-py312-gpu")),
    silent("a commit's tag", tagged("rayproject/ray-ml:2.46.0.0e19ea-py39-gpu")),
    silent("a mirror's tag", tagged("registry.example.com/ray-ml:2.60.1-mine")),
    warning("worker-role", "cpu runs `aws s3`", launcher(COPY)),
    silent("only the head calls AWS", launcher({"head_setup_commands": COPY["setup_commands"]})),
    silent("a public bucket", launcher({"setup_commands": ["aws s3 ls s3://a --no-sign-request"]})),
    warning("registry-login", "Nothing logs in", tagged(ECR)),
    silent(
        "a login",
        launcher({"docker.image": ECR, "initialization_commands": ["docker login a.example"]}),
    ),
]

INDEX = "--extra-index-url https://download.example/whl"
PACKAGES = [
    error("pip", "'torch=2.1' is not a requirement", running(pip=["torch=2.1"])),
    error("pip", "not a requirement", running(uv={"packages": ["torch numpy"]})),
    error("pip", "name of a package", running(pip=["requirements.txt"])),
    error("pip", "excludes the cluster's Ray 2.60.1", running(uv=["Ray[data]<2.60"])),
    error("pip", "contradicts numpy<2", running(pip=["numpy<2", "NumPy==2.1.0"])),
    error("pip", "in one item", running(pip=INDEX.split())),
    error("pip", "--no-deps is refused", running(pip=["--no-deps", "torch"])),
    error("pip", "two items", running(pip={"packages": ["a"], "pip_install_options": [INDEX]})),
    warning("pip", "ray==2.9.0", running(conda={"dependencies": [{"pip": ["ray==2.9.0"]}]})),
    warning("pip", "own item", running(pip=[f"torch {INDEX}"])),
    warning("pip", "PyPI has no version", running(pip=["torch==2.9.1+cu128"])),
    silent(
        "lines of a requirements file",
        running(
            pip=[
                *(INDEX, "torch==2.9.1+cu128", "torch==2.9.1", "ray[data]>=2.50  # a comment"),
                *("a==1 --hash=sha256:00", "b @ https://example.com/b.zip", "--pre", ""),
                *("git+https://example.com/c.git", "ray==2.9.0; python_version < '3.9'"),
            ]
        ),
    ),
    error("version-mismatch", "runtime environment", running(image_uri="rayproject/ray:2.55.0")),
    warning(
        "network-policy", "must download working_dir", downloading({"ports": [{"port": 53}]})
    )._replace(beside="operator-feature"),
]

TLS = env(RAY_USE_TLS="1", RAY_TLS_CA_CERT="/tls/ca.crt")
CONFIG = {"system-config": """'{"max_io_workers": 4}'"""}
VALUES = [
    error("ray-variable", "whole number", cluster(group(env=env(RAY_health_check_period_ms="5s")))),
    error(
        "ray-variable",
        "from 0 to 1",
        launcher(head=f"RAY_memory_usage_threshold=90% {HEAD_START}"),
    ),
    warning("ray-variable", "0 to 1", cluster(group(env=env(RAY_memory_usage_threshold="90")))),
    warning("ray-variable", "RAY_TLS_SERVER_CERT", cluster(group(env=TLS), group(env=TLS))),
    silent("numbers", cluster(group(env=env(RAY_task_oom_retries="-1", RAY_a_ms="$(A)")))),
    error("redis-address", "HOST:PORT", with_redis("redis")),
    error("redis-address", "database", with_redis("redis://redis:6379/0")),
    warning("redis-address", "own pod", with_redis("localhost:6379")),
    silent("Redis with TLS", with_redis("rediss://cache.example.com:6380")),
    error("start-flag-unknown", "for the head alone", cluster(worker=group(CONFIG))),
    silent("the head's system config", cluster(group(CONFIG))),
    error("start-flag-value", "below zero", cluster(group({"num-gpus": "-1"}))),
    error("start-flag-value", "whole number", cluster(group({"resources": """'{"a": 0.5}'"""}))),
    warning("spill-directory", "local", cluster(group({"object-spilling-directory": "s3://a/b"}))),
]


def with_claim(pod=(), **mount):
    volumes = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    mounts = [{"name": "data", "mountPath": "/data", **mount}]
    return cluster(group(pod=volumes | dict(pod), volumeMounts=mounts))


def with_grpc(**declared):
    head = group(ports=ports(gcs_server=6379, dashboard=8265, serve=8000, **declared))
    return serving(top={"grpc_options": {"grpc_servicer_functions": ["a.add"]}}, head=head)


PODS = [
    warning("volume-not-writable", "the volume data", with_claim()),
    silent("an fsGroup", with_claim({"securityContext": {"fsGroup": 100}})),
    silent("root", with_claim({"securityContext": {"runAsUser": 0}})),
    silent("a claim that is only read", with_claim(readOnly=True)),
    warning("serve-grpc-port", "gRPC on 9000", with_grpc(grpc=9000)),
    warning("serve-grpc-port", "only the HTTP port", with_grpc(serve_grpc=9000), kuberay="1.5.2"),
    silent("a gRPC port on the Service", with_grpc(serve_rpc=9000)),
]

ROWS = [*PODS, *GPUS, *NODES, *SOURCES, *PACKAGES, *VALUES]
