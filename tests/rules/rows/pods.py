"""Probes, start flags, memory and versions."""

from tests.rules.support import IMAGE, cluster, env, error, group, ports, service, silent, warning

RAYLET = "/api/local_raylet_healthz"
AGENT = {"dashboard-agent-listen-port": "53000"}
SLIM = "python:3.12-slim"
GIB = 2**30


def http(path, port):
    return {"httpGet": {"path": path, "port": port}}


def run(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def probed(probe, params=(), **container):
    return group(params, livenessProbe=probe, readinessProbe=probe, **container)


def on(ray, stated="", spec=(), **container):
    both = group(image=f"rayproject/ray:{ray}", **container)
    return cluster(both, both, spec={"rayVersion": stated or ray, **dict(spec)})


def flags(**params):
    return cluster(group({name.replace("_", "-"): value for name, value in params.items()}))


def with_shm(size, **params):
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": size}}]
    mounts = [{"name": "shm", "mountPath": "/dev/shm"}]
    params = {"object-store-memory": str(2 * GIB), **params}
    return cluster(group(params, {"volumes": volumes}, volumeMounts=mounts))


def asks(cpu):
    return cluster(group(resources={"requests": {"cpu": cpu}, "limits": {"cpu": 1}}))


ROWS = [
    # Probes
    warning("probe-exec", "startupProbe", cluster(group(startupProbe=run("ray health-check")))),
    silent("an HTTP probe", cluster(probed(http(RAYLET, 52365)))),
    error("probe-target", "53000", cluster(probed(http(RAYLET, 52365), AGENT))),
    error("probe-target", "8265", cluster(probed(http("/api/gcs_healthz", 52365)))),
    error("probe-target", "only the head", cluster(worker=probed(http("/api/gcs_healthz", 8265)))),
    error("probe-target", "does not declare", cluster(probed(http(RAYLET, "agent")))),
    silent("a named port", cluster(probed(http(RAYLET, "agent"), ports=ports(agent=52365)))),
    error("probe-target", "2.52.1", on("2.52.1", livenessProbe=http("/api/healthz", 52365))),
    silent("the first Ray with it", on("2.53.0", livenessProbe=http("/api/healthz", 52365))),
    warning("probe-target", "53000", cluster(probed({"tcpSocket": {"port": 52365}}, AGENT))),
    silent("an application's own probe", cluster(probed(http("/ready", 9000)))),
    silent(
        "a sidecar answers",
        cluster(
            probed(
                http("/api/healthz", 9000),
                sidecars=[{"name": "health", "image": SLIM, "ports": ports(http=9000)}],
            )
        ),
    ),
    warning("probe-injected", "wget", cluster(group(image=SLIM)), kuberay="1.5.2"),
    warning("probe-injected", "wget", service(worker=group(image=SLIM))),
    silent("KubeRay probes by HTTP", cluster(group(image=SLIM))),
    silent("nothing is added", cluster(probed(http(RAYLET, 52365), image=SLIM)), kuberay="1.5.2"),
    error("probe-injected", "52365", cluster(group(AGENT)), kuberay="1.5.2"),
    silent("KubeRay follows the port", cluster(group(AGENT)), kuberay="1.6.0"),
    error("serve-readiness", "head waits", service(probed(http("/-/healthz", 8000)))),
    warning("serve-readiness", "replaces", service(worker=probed(http(RAYLET, 52365)))),
    silent("a probe of the proxy", service(worker=group(readinessProbe=http("/-/healthz", 8000)))),
    error("probe-target", "8000", service(worker=group(readinessProbe=http("/-/healthz", 8001)))),
    error("serve-readiness", "HeadOnly", service(serve="proxy_location: HeadOnly")),
    silent("a proxy on every node", service(serve="proxy_location: EveryNode")),
    # Start flags
    error("start-flag-unknown", "Did you mean num-cpus?", flags(num_cpu="1")),
    error("start-flag-unknown", "head alone", cluster(worker=group({"port": "6379"}))),
    error("start-flag-unknown", "--storage", flags(storage="/data")),
    warning("start-flag-unknown", "--storage", on("2.9.0", params={"storage": "/data"})),
    warning(
        "start-flag-unknown",
        "--new",
        on("2.99.0", params={"new": "1"}, env=env(RAY_AUTH_MODE="disabled")),
    ),
    silent("KubeRay leaves out what is false", flags(unheard_of="false")),
    error("start-flag-value", "whole number", flags(num_cpus="500m")),
    error("start-flag-value", "bytes", flags(memory="2Gi")),
    error("start-flag-value", "no value", flags(num_cpus="true")),
    error("start-flag-value", "takes no value", flags(block="yes")),
    error("start-flag-value", "true or false", flags(include_dashboard="maybe")),
    error("start-flag-value", "not a port", flags(node_manager_port="70000")),
    error("start-flag-value", "list of ports", flags(worker_port_list="9001-9100")),
    error("start-flag-value", "style", flags(log_style="json")),
    error("start-flag-value", "JSON", flags(resources='{"a": 1}')),
    error("start-flag-value", "JSON", flags(resources='{"a":1}')),
    error("start-flag-value", "--num-gpus", flags(resources="""'{"GPU": 1}'""")),
    error("start-flag-value", "no flag", flags(node_name="my node")),
    error("start-flag-value", "no flag", flags(node_name="it's")),
    error("start-flag-value", "whole number", flags(num_cpus="one\\")),
    silent("JSON in single quotes", flags(resources="""'{"a": 1}'""")),
    silent("JSON in double quotes", flags(resources=r'"{\"a\": 1}"')),
    silent("variables", flags(num_cpus="$CPUS", memory="$(MEMORY)", node_ip_address="${IP}")),
    silent("switches", flags(block="true", include_dashboard="True", no_monitor="false")),
    warning("start-flag-repeated", "twice", flags(num_cpus="1", num_gpus="0 --num-cpus=2")),
    # Containers and memory
    warning(
        "ray-container-first",
        "logs",
        cluster(
            group(name="logs", image="fluent-bit", sidecars=[{"name": "main", "image": IMAGE}])
        ),
    ),
    silent("a sidecar on Ray's image", cluster(group(sidecars=[{"name": "logs", "image": IMAGE}]))),
    error("pod-resources", "1001m", asks("1001m")),
    silent("a request at its limit", asks("1000m")),
    error("memory-fits", "4Gi", flags(object_store_memory=str(4 * GIB))),
    error("start-flag-value", "75 MiB", flags(object_store_memory="1000000")),
    warning("memory-fits", "/dev/shm", with_shm("1Gi")),
    silent("a store that just fits", with_shm("2Gi")),
    silent("a store elsewhere", with_shm("1Gi", **{"plasma-directory": "/data"})),
    warning("memory-fits", "offered", flags(memory=str(4 * GIB + 1))),
    silent("all the memory", flags(memory=str(4 * GIB))),
    # Versions
    error("version-mismatch", "Ray 2.60.0", cluster(worker=group(image="rayproject/ray:2.60.0"))),
    error(
        "version-mismatch",
        "Python 3.11",
        cluster(group(image=f"{IMAGE}-py312"), group(image=f"{IMAGE}-py311-gpu")),
    ),
    silent("a GPU image", cluster(worker=group(image=f"{IMAGE}-py312-gpu"))),
    silent("a tag that tells nothing", cluster(worker=group(image="example.com/app:2.1.0"))),
    warning("version-mismatch", "2.59.0", on("2.60.1", "2.59.0")),
    warning("version-mismatch", "2.6,", on("2.60.1", "2.6")),
    silent("no patch number", on("2.60.1", "2.60")),
    error("version-mismatch", "number 2.6", on("2.60.1", 2.6)),
    error("image-exists", "no Ray 2.54.0 for Python 3.14", on("2.54.0-py314", "2.54.0")),
    warning("image-exists", "rayproject/ray:2.52.0-py313", on("2.52.0-py313", "2.52.0")),
    silent("an image that was published", on("2.60.1-py314", "2.60.1")),
    error("token-missing", "token", on("2.61.0")),
    warning("token-missing", "token", on("2.61.0", envFrom=[{"secretRef": {"name": "ray"}}])),
    silent("token mode", on("2.61.0", spec={"authOptions.mode": "token"})),
    silent("no authentication", on("2.61.0", env=env(RAY_AUTH_MODE="disabled"))),
]
