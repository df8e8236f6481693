"""Fields of the CRDs, what is made from them, RayCronJobs, and fields with no effect."""

from tests.rules.support import (
    AUTOSCALED,
    IMAGE,
    cluster,
    env,
    error,
    group,
    job,
    ports,
    queue,
    service,
    silent,
    warning,
)

GPU = "nvidia.com/gpu"
BORROWS = {"clusterSelector": {"ray.io/cluster": "shared"}}
EMPTY = {"replicas": None, "minReplicas": None}
FOUR_BYTES = {"requests": {"memory": "4000m"}, "limits": {"memory": "8Gi"}}


def pod(**fields):
    return cluster(group(pod=fields))


def container(**fields):
    return cluster(group(**fields))


def workers(cluster_spec=(), **spec):
    return cluster(worker=group(spec=spec), spec=cluster_spec)


def sidecar(name, **changes):
    return cluster(group(sidecars=[{"name": name, "image": "busybox"}]), **changes)


def mounts(name, **changes):
    return cluster(group(volumeMounts=[{"name": name, "mountPath": "/a"}]), **changes)


def submitter(restart, **own):
    spec = {"restartPolicy": restart, "containers": [{"name": "submit", "image": IMAGE}]}
    return job(own={"submitterPodTemplate": {"spec": spec}, **own})


def head_service(**spec):
    return cluster(group(spec={"headService": {"spec": spec}}))


def cron(template=None, metadata=(), **spec):
    body = {"schedule": "0 2 * * *", "jobTemplate": (template or job())["spec"], **spec}
    named = {"name": "nightly", **dict(metadata)}
    return {"apiVersion": "ray.io/v1", "kind": "RayCronJob", "metadata": named, "spec": body}


def collecting(**variables):
    options = {"image": "collector", "env": env(**variables)}
    return cluster(spec={"historyServerOptions.collectorOptions": options})


def gated(row):
    return row._replace(beside="operator-feature")


ROWS = [
    # The CRDs
    error("field-unknown", "template.spec.tolerations", container(tolerations=[{"key": "a"}])),
    error("field-unknown", "Did you mean maxReplicas?", workers(maxReplica=3)),
    error("field-unknown", "under resources", container(limits={"cpu": 1})),
    error("field-unknown", "groupName?", workers(groupName=None, groupname="a")),
    error("field-unknown", "capability?", queue(capabilty={"cpu": 1})),
    warning("field-unknown", "novelty", cluster(spec={"novelty": 1}), kuberay="1.8.0"),
    error("field-invalid", "in quotes", cluster(group({"num-cpus": 0}))),
    error("field-invalid", "The value of DEBUG must be text", container(env=env(DEBUG=True))),
    error("field-invalid", "'8GB'", container(resources={"limits": {"memory": "8GB"}})),
    error("field-invalid", "must be a list", pod(containers={"name": "ray"})),
    error("field-invalid", "name A twice", container(env=env(A="1") + env(A="2"))),
    error(
        "field-invalid", "mountPath is required", container(volumeMounts=[{"name": "shared-mem"}])
    ),
    error("field-invalid", "'a b'", cluster(metadata={"labels": {"team": "a b"}})),
    error(
        "field-invalid",
        "Aggressive?",
        cluster(spec={**AUTOSCALED, "autoscalerOptions.upscalingMode": "aggressive"}),
    ),
    error("operator-feature", "1.7 or later", workers(priority=0), kuberay="1.6.0"),
    warning("version-unsupported", "checked for KubeRay 1.5", cluster(), kuberay="1.3.2"),
    warning("version-unsupported", "ray.io/v1.", cluster() | {"apiVersion": "ray.io/v1alpha1"}),
    error(
        "operator-feature",
        "requires redisAddress",
        cluster(spec={"gcsFaultToleranceOptions.externalStorageNamespace": "a"}),
        kuberay="1.6.0",
    ),
    error("kind-unknown", "ray.io/v1", cluster() | {"apiVersion": "ray.io/v1beta1"}),
    error("kind-unknown", "v1beta1", queue() | {"apiVersion": "batch.volcano.sh/v1alpha1"}),
    silent("another product's queue", queue() | {"apiVersion": "scheduling.run.ai/v2"}),
    # Pods
    error("pod-refused", "'Side_Car'", sidecar("Side_Car")),
    error("pod-refused", "adds a container", sidecar("autoscaler", spec=AUTOSCALED)),
    silent("an autoscaler of one's own", sidecar("autoscaler")),
    error("pod-refused", "no volume named ray-logs", mounts("ray-logs")),
    silent("a volume that KubeRay adds", mounts("ray-logs", spec=AUTOSCALED)),
    error("pod-refused", f"Did you mean {GPU}?", container(resources={"limits": {"gpu": 1}})),
    error("pod-refused", "up to 15", container(ports=ports(a_very_long_port_name=9000))),
    error("pod-refused", "Exists", pod(tolerations=[{"operator": "Exists", "value": "a"}])),
    error("pod-refused", "restartPolicy is left out", submitter(None)),
    silent("a submitter that is tried again", submitter("OnFailure")),
    error("pod-resources", "no limit", container(resources={"requests": {GPU: 1}})),
    error("pod-resources", "500m", container(resources={"limits": {GPU: "500m"}})),
    warning(
        "pod-resources",
        "Write 4000Mi",
        container(resources=FOUR_BYTES),
    ),
    error("job-settings", "HTTPMode?", job(own={"submissionMode": "HttpMode"})),
    # Services
    error("service-refused", "LoadBalancer?", cluster(group(spec={"serviceType": "loadbalancer"}))),
    error("service-refused", "named serve", head_service(ports=[{"name": "serve", "port": 80}])),
    error("service-refused", "dashboard", head_service(ports=[{"name": "ui", "port": 8265}])),
    error("service-refused", "both 8080", container(ports=ports(prometheus=8080))),
    error("service-refused", "NodePort", head_service(externalTrafficPolicy="Local")),
    # RayCronJobs
    warning("operator-feature", "gate RayCronJob", cron(schedule="@every 1h30m", timeZone="UTC")),
    warning("operator-feature", "RayCronJob is on", cron(schedule="*/5 0-6,22 ? Jan-MAR sun")),
    error("operator-feature", "has no RayCronJob", cron(), kuberay="1.5.2"),
    gated(error("cron-settings", "this has 6", cron(schedule="0 0 2 * * *"))),
    gated(error("cron-settings", "7 is not a valid weekday", cron(schedule="0 2 * * 7"))),
    gated(error("cron-settings", "22-2 is not a valid hour", cron(schedule="0 22-2 * * *"))),
    gated(error("cron-settings", "to timeZone", cron(schedule="CRON_TZ=UTC 0 2 * * *"))),
    gated(error("cron-settings", "Europe/Paris?", cron(timeZone="Europe/Pariss"))),
    gated(error("cron-settings", "up to 36", cron(metadata={"name": "n" * 37}))),
    gated(error("job-settings", "nothing to run", cron(job(own={"entrypoint": None})))),
    gated(error("pod-refused", "restartPolicy is Always", cron(submitter("Always")))),
    # The history server
    gated(error("history-settings", "STORAGE_BACKEND", collecting())),
    gated(error("history-settings", "S3_REGION", collecting(STORAGE_BACKEND="s3"))),
    gated(error("history-settings", "POD_IP", collecting(STORAGE_BACKEND="local", POD_IP="a"))),
    # No effect
    warning("no-effect", "small stays empty", workers(**EMPTY)),
    silent("the autoscaler fills it", workers(AUTOSCALED, **EMPTY)),
    silent("a parked group", workers(replicas=0, minReplicas=0, maxReplicas=0)),
    warning("no-effect", "maxReplicas is 0", workers(AUTOSCALED, **EMPTY, maxReplicas=0)),
    warning("no-effect", "numOfHosts is 0", workers(numOfHosts=0)),
    warning("no-effect", "'two' is not a quantity", workers(resources={"TPU": "two"})),
    warning("no-effect", "rayClusterSpec has", job(own=BORROWS)),
    warning("no-effect", "HTTPMode has no", submitter(None, submissionMode="HTTPMode")),
    warning("no-effect", "no longer", service(own={"serviceUnhealthySecondThreshold": 900})),
    warning("no-effect", "selector", head_service(selector={"app": "ray"})),
    warning(
        "no-effect",
        "drops the port http",
        service(own={"serveService": {"spec": {"ports": [{"name": "http", "port": 80}]}}}),
    ),
    gated(
        warning("no-effect", "inherit", cron(metadata={"labels": {"volcano.sh/queue-name": "a"}}))
    ),
]
