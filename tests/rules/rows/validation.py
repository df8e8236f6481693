"""What KubeRay refuses only after the API server has accepted it."""

from tests.rules.support import (
    AUTOSCALED,
    cluster,
    env,
    error,
    group,
    job,
    service,
    silent,
    warning,
)

V2 = {**AUTOSCALED, "autoscalerOptions.version": "v2"}
V2_BY_VARIABLE = group(env=env(RAY_enable_autoscaler_v2="1"))
REDIS = {"gcsFaultToleranceOptions.redisAddress": "redis:6379"}
REDIS_BY_VARIABLE = group(env=env(RAY_REDIS_ADDRESS="redis:6379"))
FT_ENABLED = {"annotations": {"ray.io/ft-enabled": "true"}}
ROCKSDB = {"gcsFaultToleranceOptions.backend": "rocksdb"}
CLAIM = {"gcsFaultToleranceOptions.storage": {"claimName": "gcs", "size": "1Gi"}}
TOKEN = {"authOptions.mode": "token"}
BY_KUBERNETES = {"authOptions.enableK8sTokenAuth": True}
TLS = {"tlsOptions.enabled": True}
SELECTS = {"rayClusterSpec": None, "clusterSelector": {"ray.io/cluster": "shared"}}
SHUTS_DOWN = {"shutdownAfterJobFinishes": True}
SIDECAR = {"submissionMode": "SidecarMode"}
RESTARTS = group(pod={"restartPolicy": "Always"})


def workers(cluster_spec=(), **spec):
    return cluster(worker=group(spec=spec), spec=cluster_spec)


def named(make, length):
    return make(metadata={"name": "a" * length})


def mounting(name, path):
    volumes = {"volumes": [{"name": name, "emptyDir": {}}]}
    return group(pod=volumes, volumeMounts=[{"name": name, "mountPath": path}])


def policed(worker=None, **policy):
    return cluster(worker=worker, spec={"networkPolicy": policy})


def outcomes(success, failure, spec=(), **own):
    strategy = {"onSuccess": {"policy": success}, "onFailure": {"policy": failure}}
    return job(own={"deletionStrategy": strategy, **own}, spec=spec)


def deleting(*rules, status="FAILED", **own):
    listed = [{"policy": p, "condition": {"jobStatus": status, "ttlSeconds": t}} for p, t in rules]
    return job(own={"deletionStrategy": {"deletionRules": listed}, **own})


def timeout(text):
    return service(metadata={"annotations": {"ray.io/initializing-timeout": text}})


def incremental(spec=AUTOSCALED, **changes):
    options = {"gatewayClassName": "istio", "intervalSeconds": 10, "stepSizePercent": 5, **changes}
    strategy = {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}
    return service(own={"upgradeStrategy": strategy}, spec=spec)


def behind_a_gate(rule, words, document):
    """The warning about the gate is left out of it."""
    return error(rule, words, document)._replace(beside="operator-feature")


ROWS = [
    # Names
    silent("the longest names", named(cluster, 53), named(job, 47), named(service, 47)),
    error("name", "53", named(cluster, 54)),
    error("name", "47", named(job, 48)),
    error("name", "47", named(service, 48)),
    error("name", "ray.v2", cluster(metadata={"name": "ray.v2"})),
    error("name", "1st", cluster(metadata={"name": "1st"})),
    silent("a generated name", job(metadata={"name": None, "generateName": "demo-"})),
    error("name", "Two groups", cluster(more=[group()])),
    error("name", "label", workers(groupName="small ones")),
    error("name", "underscore", workers(groupName="small_ones")),
    silent("capitals in a group's name", workers(groupName="smallOnes")),
    error("kind-unknown", "Did you mean RayCluster?", {**cluster(), "kind": "Raycluster"}),
    warning("kind-unknown", "RayFleet", {**cluster(), "kind": "RayFleet"}),
    # Groups
    error("worker-limits", "4 is above max", workers(minReplicas=4)),
    error("worker-limits", "-1", workers(minReplicas=-1)),
    warning("worker-limits", "asks for 4", workers(replicas=4)),
    silent("no limits", workers(replicas=9, minReplicas=None, maxReplicas=None)),
    error("group-settings", "no container", workers(template={"spec": {"containers": []}})),
    error("group-settings", "labels field", cluster(group({"labels": "a=b"}))),
    error("group-settings", "valid label", workers(labels={"a b": "c"})),
    silent("labels", workers(labels={"ray.io/zone": "a", "empty": ""})),
    error(
        "group-settings",
        "resources",
        cluster(group({"num-cpus": "0"}, spec={"resources": {"a": "1"}})),
    ),
    silent("resources in one place", workers(resources={"CPU": "1"})),
    error("group-settings", "autoscaling", workers(AUTOSCALED, suspend=True)),
    silent("a suspended group", workers(suspend=True)),
    # The autoscaler
    error("autoscaler-settings", "beside", cluster(V2_BY_VARIABLE, spec=V2)),
    error("autoscaler-settings", "enableInTree", cluster(V2_BY_VARIABLE)),
    error("autoscaler-settings", "Never", cluster(worker=RESTARTS, spec=V2)),
    silent("restarts without v2", cluster(worker=RESTARTS, spec=AUTOSCALED)),
    error("autoscaler-settings", "below zero", workers(V2, idleTimeoutSeconds=-1)),
    error("autoscaler-settings", "v2", workers(AUTOSCALED, idleTimeoutSeconds=0)),
    error("autoscaler-settings", "v2", workers(AUTOSCALED, priority=1)),
    error("autoscaler-settings", "2.56", workers({**V2, "rayVersion": None}, priority=1)),
    silent("v2 has both", workers(V2, priority=1, idleTimeoutSeconds=0)),
    silent("the default priority", workers(AUTOSCALED, priority=0)),
    error(
        "autoscaler-settings",
        "itself",
        cluster(spec={**V2, "autoscalerOptions.env": env(KUBERAY_GEN_AUTOSCALER_START_CMD="x")}),
    ),
    # Fault tolerance
    silent("Redis", cluster(spec=REDIS)),
    silent("Redis in the old way", cluster(REDIS_BY_VARIABLE, metadata=FT_ENABLED)),
    error("fault-tolerance", "without fault", cluster(REDIS_BY_VARIABLE)),
    error("fault-tolerance", "beside", cluster(REDIS_BY_VARIABLE, spec=REDIS)),
    error("fault-tolerance", "beside", cluster(spec=REDIS, metadata=FT_ENABLED)),
    error("fault-tolerance", "beside", cluster(group({"redis-password": "x"}), spec=REDIS)),
    silent("an empty password", cluster(group({"redis-password": ""}), spec=REDIS)),
    error("fault-tolerance", "outside", cluster(group({"redis-username": "x"}))),
    error("fault-tolerance", "Redis backend", cluster(spec=REDIS | CLAIM)),
    behind_a_gate("fault-tolerance", "rocksdb", cluster(spec=REDIS | ROCKSDB)),
    behind_a_gate("fault-tolerance", "claimName", cluster(spec=ROCKSDB | CLAIM)),
    behind_a_gate("fault-tolerance", "itself", cluster(mounting("own", "/data/gcs"), spec=ROCKSDB)),
    # Authentication, TLS and network policies
    silent("tokens from Kubernetes", cluster(spec=TOKEN | BY_KUBERNETES)),
    error("auth-settings", "2.52", cluster(spec={**TOKEN, "rayVersion": None})),
    error("auth-settings", "mode: token", cluster(spec=BY_KUBERNETES)),
    error("auth-settings", "RayJob", job(spec=TOKEN | BY_KUBERNETES)),
    error(
        "auth-settings",
        "beside",
        cluster(spec={**TOKEN, **BY_KUBERNETES, "authOptions.secretName": "s"}),
    ),
    behind_a_gate(
        "auth-settings", "tlsOptions", cluster(group(env=env(RAY_USE_TLS="1")), spec=TLS)
    ),
    behind_a_gate("auth-settings", "tlsOptions", cluster(mounting("ray-tls", "/tls"), spec=TLS)),
    silent("TLS by hand", cluster(group(env=env(RAY_USE_TLS="1"), image="a.example/b:1"))),
    behind_a_gate(
        "network-policy",
        "DenyAllEgress",
        policed(mode="DenyAllEgress", head={"ingressRules": [{}]}),
    ),
    behind_a_gate(
        "network-policy", "no worker group", policed(workerGroups=[{"groupName": "big"}])
    ),
    behind_a_gate("network-policy", "lower-case", policed(group(spec={"groupName": "Big"}))),
    # The operator's version and gates
    warning(
        "operator-feature",
        "NetworkPolicy",
        policed(mode="DenyAllEgress", workerGroups=[{"groupName": "small", "egressRules": [{}]}]),
    ),
    warning("operator-feature", "MTLS", cluster(spec=TLS)),
    warning("operator-feature", "EmbeddedStorage", cluster(spec=ROCKSDB)),
    warning(
        "operator-feature",
        "HistoryServer",
        cluster(
            spec={
                "historyServerOptions.collectorOptions": {
                    "image": "c",
                    "env": env(STORAGE_BACKEND="local"),
                }
            }
        ),
    ),
    warning("operator-feature", "DeletionPolicy", workers(suspend=True), kuberay="1.5.2"),
    error("operator-feature", "1.5.1", cluster(spec=TOKEN), kuberay="1.5.0"),
    silent("the first with tokens", cluster(spec=TOKEN), kuberay="1.5.1"),
    error("operator-feature", "inside a RayJob", job(spec={"upgradeStrategy.type": "Recreate"})),
    silent("a cluster's own strategy", cluster(spec={"upgradeStrategy.type": "Recreate"})),
    # Jobs
    error("job-settings", "no cluster", job(own={"rayClusterSpec": None})),
    error("job-settings", "no cluster", job(own=SELECTS | {"clusterSelector": {"name": "x"}})),
    error("job-settings", "nothing to run", job(own={"entrypoint": None})),
    silent("interactive", job(own={"entrypoint": None, "submissionMode": "InteractiveMode"})),
    error("job-settings", "shutdownAfter", job(own={"suspend": True})),
    error("job-settings", "shutdownAfter", job(own={"ttlSecondsAfterFinished": 1})),
    silent("it shuts down", job(own={"suspend": True, "ttlSecondsAfterFinished": 1, **SHUTS_DOWN})),
    error("job-settings", "below 1", job(own={"activeDeadlineSeconds": 0})),
    error("job-settings", "below 0", job(own={"backoffLimit": -1})),
    error("job-settings", "clusterSelector", job(own={**SELECTS, "backoffLimit": 1})),
    error(
        "job-settings", "clusterSelector", job(own={**SELECTS, **SHUTS_DOWN, "suspend": True})
    )._replace(beside="no-effect"),
    error("job-settings", "clusterSelector", job(own=SELECTS | SIDECAR)),
    silent("no retries", job(own={**SELECTS, "backoffLimit": 0, "suspend": False})),
    error(
        "job-settings",
        "Interactive",
        job(own={"submissionMode": "InteractiveMode", "entrypoint": None, "backoffLimit": 1}),
    ),
    error("job-settings", "Sidecar", job(own={**SIDECAR, "submitterConfig": {"backoffLimit": 1}})),
    error("job-settings", "Never", job(RESTARTS, own=SIDECAR)),
    error("job-settings", "line 2", job(own={"runtimeEnvYAML": "pip: []\na: b: c"})),
    error("job-settings", "mapping", job(own={"runtimeEnvYAML": "- torch"})),
    warning("job-settings", "duplicate", job(own={"runtimeEnvYAML": "pip: []\npip: []"})),
    silent("a runtime environment", job(own={"runtimeEnvYAML": '{"pip": ["torch"]}'})),
    silent("both outcomes", outcomes("DeleteCluster", "DeleteNone")),
    error("job-deletion", "both", outcomes("DeleteCluster", None)),
    error("job-deletion", "autoscaling", outcomes("DeleteWorkers", "DeleteSelf", AUTOSCALED)),
    error("job-deletion", "clusterSelector", outcomes("DeleteCluster", "DeleteSelf", **SELECTS)),
    error("job-deletion", "shutdownAfter", outcomes("DeleteSelf", "DeleteNone", **SHUTS_DOWN)),
    silent("rules in order", deleting(("DeleteSelf", 5), ("DeleteCluster", 5))),
    error(
        "job-deletion", "before DeleteCluster", deleting(("DeleteSelf", 4), ("DeleteCluster", 5))
    ),
    error("job-deletion", "repeat", deleting(("DeleteSelf", 4), ("DeleteSelf", 5))),
    error("job-deletion", "condition", deleting(("DeleteSelf", 4), status=None)),
    error("job-deletion", "shutdownAfter", deleting(("DeleteSelf", 4), **SHUTS_DOWN)),
    # Services
    error("service-settings", "not valid YAML", service(serve="a: [")),
    error("service-settings", "no applications", service(own={"serveConfigV2": "apps: []"})),
    error(
        "service-settings",
        "head Service",
        service(group(spec={"headService": {"metadata": {"name": "x"}}})),
    ),
    error("service-settings", "below 0", service(own={"rayClusterDeletionDelaySeconds": -1})),
    error("service-settings", "duration", timeout("0s")),
    error("service-settings", "duration", timeout("1d")),
    silent("timeouts", timeout("1h30m"), timeout("600")),
    error("service-settings", "unknown", service(own={"upgradeStrategy": {"type": "Recreate"}})),
    silent("an incremental upgrade", incremental()),
    error("service-settings", "enableInTree", incremental({})),
    error("service-settings", "gatewayClassName", incremental(gatewayClassName="")),
    error("service-settings", "intervalSeconds", incremental(intervalSeconds=0)),
    error("service-settings", "stepSizePercent", incremental(maxSurgePercent=4)),
]
