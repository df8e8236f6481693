"""Containers' commands and variables, the autoscaler's sidecar, and a job's entrypoint."""

from tests.rules.support import (
    AUTOSCALED,
    IMAGE,
    cluster,
    env,
    error,
    group,
    job,
    service,
    silent,
    warning,
)

TLS = env(RAY_USE_TLS="1", RAY_TLS_SERVER_CERT="/tls/a.crt", RAY_TLS_CA_CERT="/tls/ca.crt")
TLS += env(RAY_TLS_SERVER_KEY="/tls/a.key")
MOUNTS = [{"name": "tls", "mountPath": "/tls"}]
VOLUMES = {"volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]}
TLS_HEAD = group(pod=VOLUMES, env=TLS, volumeMounts=MOUNTS)
TOKEN = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}
OVERWRITTEN = {"annotations": {"ray.io/overwrite-container-cmd": "true"}}
NEURON = """'{"neuron_cores": 1}'"""
REDIS = {"redisAddress": "redis:6379"}
FIXED = {"gcsFaultToleranceOptions": REDIS | {"externalStorageNamespace": "shop"}}
SIDECAR, READS, COMMAND = "autoscaler-container", "autoscaler-resources", "start-command"


def scaled(head=None, worker=None, **options):
    return cluster(head, worker, spec=AUTOSCALED | {"autoscalerOptions": options or None})


def on_2_61(variables, **options):
    both = group(image="rayproject/ray:2.61.0", env=variables)
    spec = AUTOSCALED | {"rayVersion": "2.61.0", "autoscalerOptions": options or None}
    return cluster(both, both, spec=spec)


def with_device(name, **params):
    limits = {"cpu": 2, "memory": "4Gi", name: 1}
    return scaled(worker=group(params, resources={"limits": limits}))


def runs(*words, **changes):
    return cluster(group(command=list(words)), **changes)


def submits(entrypoint, **own):
    return job(own={"entrypoint": entrypoint, **own})


def submitter(**container):
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": IMAGE, **container}]}
    return {"submitterPodTemplate": {"spec": pod}}


def sets(**values):
    return cluster(group(env=env(**values)))


def head_with(memory, **params):
    return cluster(group(params, resources={"limits": {"cpu": 1, "memory": memory}}))


ROWS = [
    warning(SIDECAR, "RAY_USE_TLS, RAY_TLS_SERVER_CERT", scaled(TLS_HEAD)),
    warning(SIDECAR, "/tls/ca.crt, on a volume", scaled(TLS_HEAD, env=TLS)),
    silent("TLS for the sidecar too", scaled(TLS_HEAD, env=TLS, volumeMounts=MOUNTS)),
    silent("TLS with no sidecar", cluster(TLS_HEAD)),
    warning(SIDECAR, "RAY_AUTH_TOKEN for", scaled(group(env=[*env(RAY_AUTH_MODE="token"), TOKEN]))),
    warning(SIDECAR, "RAY_AUTH_MODE for", on_2_61(env(RAY_AUTH_MODE="disabled"))),
    silent("the mode that is the default", scaled(group(env=env(RAY_AUTH_MODE="disabled")))),
    silent("a token for the sidecar too", on_2_61([TOKEN], env=[TOKEN])),
    warning(SIDECAR, "no token", scaled(group(pod={"automountServiceAccountToken": False}))),
    warning(SIDECAR, "2.9.0", scaled(image="rayproject/ray:2.9.0")),
    warning(READS, "num-gpus", with_device("nvidia.com/mig-1g.5gb")),
    warning(READS, "nvidia.com/gpu.shared", with_device("nvidia.com/gpu.shared")),
    warning(READS, "neuron_cores", with_device("aws.amazon.com/neuroncore")),
    silent("a GPU that it knows", with_device("amd.com/gpu")),
    silent("stated GPUs", with_device("aliyun.com/gpu-mem", **{"num-gpus": "1"})),
    silent(
        "stated cores",
        with_device("aws.amazon.com/neuroncore", resources=NEURON),
    ),
    error(READS, "$CPUS", scaled(group({"num-cpus": "$CPUS"}))),
    error(READS, "whole numbers", scaled(group({"resources": """'{"a": 1.0}'"""}))),
    silent("a shell's amount with no autoscaler", cluster(group({"num-cpus": "$CPUS"}))),
    warning("no-effect", "version", cluster(spec={"autoscalerOptions": {"version": "v2"}})),
    warning("no-effect", "no worker group", cluster(spec=AUTOSCALED | {"workerGroupSpecs": None})),
    warning("head-memory", "2G", head_with("2G")),
    silent("a small head with no dashboard", head_with("2G", **{"include-dashboard": "false"})),
    warning(COMMAND, "`tail -f`", runs("bash", "-c", "tail -f /dev/null")),
    warning(COMMAND, "`while true`", runs("while true; do date; sleep 5; done")),
    warning(COMMAND, "jupyter lab", runs("pip install jupyter && jupyter lab 2>&1 | tee log")),
    silent("a server in the background", runs("(jupyter lab > log 2>&1 &)")),
    silent("a loop that ends", runs("while true; do test -f /go && break; done")),
    silent("a loop in the background", runs("(while true; do date; done &)")),
    silent("a short sleep", runs("sleep", "30")),
    error(COMMAND, "syntax error", runs("pip install a;")),
    warning(COMMAND, "syntax error", runs("/opt/start-ray.sh\n")),
    warning(COMMAND, "`vllm serve`", runs("vllm", "serve", "a/b")),
    warning(COMMAND, "`uvicorn`", runs("uvicorn app:api --port 80")),
    silent("an application that is only deployed", runs("serve run a:b --non-blocking")),
    warning(COMMAND, "comment", runs("pip install a  # for the job")),
    warning(COMMAND, "swallows", runs("# nothing yet")),
    silent("a comment on an earlier line", runs("# for the job\npip install 'a#b'")),
    warning(COMMAND, "with /init.sh first", runs("cd /app; exec /init.sh")),
    warning(COMMAND, "`exit`", runs("pip install a; exit 0")),
    silent("an exit on failure", runs("pip install a || exit")),
    warning(COMMAND, "never closed", runs("echo", "it's up")),
    warning(COMMAND, "code for python", runs("python", "-c", "import a; a.warm()")),
    silent("quoted code", runs("python", "-c", "'import a; a.warm()'")),
    warning(COMMAND, "'numpy<2'", runs("pip", "install", "numpy<2")),
    warning(COMMAND, "runs 'pip' alone", runs("/bin/bash", "-c", "--", "pip install a")),
    silent("a quoted script", runs("bash", "-c", "'pip install a'")),
    warning(COMMAND, "of its own", runs("bash", "-c", "$KUBERAY_GEN_RAY_START_CMD")),
    silent("its own start", runs("sh", "-c", "$KUBERAY_GEN_RAY_START_CMD", metadata=OVERWRITTEN)),
    warning(COMMAND, "comes after", runs("sh", "-c", "sleep inf; ray start --head --block")),
    warning(COMMAND, "no --block", runs("sh", "-c", "ray start --head")),
    silent("something else blocks", runs("sh", "-c", "ray start --head && sleep infinity")),
    warning("job-entrypoint", "'| tee log'", submits("python a.py | tee log")),
    warning("job-entrypoint", "'> /data/out'", submits("python a.py > /data/out")),
    warning("job-entrypoint", "'python b.py'", submits("python a.py\npython b.py")),
    warning("job-entrypoint", "$RATE", submits('python a.py --rate "$RATE"')),
    warning("job-entrypoint", "'f(x)'", submits("python a.py 'f(x)'")),
    error("job-entrypoint", "never closed", submits("python a.py 'x")),
    silent("one quoted script", submits("bash -c 'cd /app && python a.py $RATE'\n")),
    silent("a continued line", submits("python a.py \\\n  --rate 1")),
    silent("the submitter's variable", submits("python a.py $R", **submitter(env=env(R="1")))),
    silent("a submitter with no shell", submits("a && b", **submitter(command=["python"]))),
    silent("no submitter", submits("a && b", submissionMode="HTTPMode")),
    warning("upgrade-shares-state", "under shop", service(spec=FIXED)),
    silent("no second cluster", service(spec=FIXED, own={"upgradeStrategy": {"type": "None"}})),
    silent("a cluster's fixed namespace", cluster(spec=FIXED)),
    warning("env-credential", "DB_PASSWORD", sets(DB_PASSWORD="hunter2")),
    error("env-credential", "a URL with a password", sets(DB="postgres://app:hunter2@db/app")),
    warning("env-credential", "REDIS_PASS", sets(REDIS_PASS="hunter2")),
    warning("env-credential", "AZURE_STORAGE_KEY", sets(AZURE_STORAGE_KEY="hunter2")),
    error("env-credential", "connection string", sets(STORE="AccountName=a;AccountKey=hunter2")),
    warning("env-credential", "KEY_ID", sets(KEY_ID="AKIA" + "X" * 16)),
    silent(
        "names and values that are no credentials",
        sets(
            MAX_TOKENS="4096",
            TOKENIZERS_PARALLELISM="no",
            USE_TOKEN="true",
            GOOGLE_APPLICATION_CREDENTIALS="/keys/a.json",
            HF_TOKEN="$(TOKEN)",
            DB="postgres://app:$(PASSWORD)@db/app",
            PAD_TOKEN="<pad>",
            SORT_KEY="date",
            STORE="AccountName=a;AccountKey=$(KEY)",
        ),
    ),
]
