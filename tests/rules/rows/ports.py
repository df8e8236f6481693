from tests.rules.support import (
    AUTOSCALED,
    cluster,
    env,
    error,
    group,
    job,
    ports,
    service,
    silent,
    warning,
)

MOVED = group({"port": "7000"}, ports=ports(gcs_server=7000))
ON_HOST = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
APART = {"dashboard-agent-listen-port": "52366", "metrics-export-port": "8081"}
SERVE_9000 = "http_options: {port: 9000}"
OWN_START = ["sh", "-c", "ray start --head --block --dashboard-port=9000"]


def span(first, last):
    return {"min-worker-port": str(first), "max-worker-port": str(last)}


def told(port, ray="2.60.1"):
    args = [f"ray kuberay-autoscaler --gcs-address 127.0.0.1:{port}"]
    return {**AUTOSCALED, "autoscalerOptions.args": args, "rayVersion": ray}


def serving(port):
    return group(ports=ports(dashboard=8265, serve=port))


def sidecar(port):
    return [{"name": "proxy", "image": "envoy", "ports": ports(http=port)}]


ROWS = [
    silent("a plain cluster", cluster()),
    silent("a plain job", job()),
    silent("a plain service", service()),
    # Collisions
    error("port-collision", "10002", cluster(group({"node-manager-port": "10002"}))),
    error("port-collision", "19999", cluster(worker=group({"object-manager-port": "19999"}))),
    silent("just above the range", cluster(group({"node-manager-port": "20000"}))),
    error("port-collision", "default of --port", cluster(group({"node-manager-port": "6379"}))),
    silent("a worker has no GCS", cluster(worker=group({"node-manager-port": "6379"}))),
    error("port-collision", "8265", cluster(worker=group({"node-manager-port": "8265"}))),
    error("port-collision", "10001", cluster(worker=group(span(10001, 10100)))),
    error("port-collision", "8080", cluster(group({"runtime-env-agent-port": "8080"}))),
    error("port-collision", "52365", cluster(group(span(50000, 60000)))),
    error("port-collision", "not a valid range", cluster(group({"min-worker-port": "20000"}))),
    error("port-collision", "not a valid range", cluster(group(span(100, 200)))),
    error("port-collision", "range 0-19999", cluster(group({"min-worker-port": "0"}))),
    silent("ports left to chance", cluster(group(span(0, 0) | {"node-manager-port": "10002"}))),
    silent("a range with no end", cluster(group({"max-worker-port": "0"}))),
    error("port-collision", "list", cluster(group({"worker-port-list": "8265,8266"}))),
    silent("a list", cluster(group({"worker-port-list": "9001", "node-manager-port": "10002"}))),
    warning("port-collision", "44217", cluster(group(span(40000, 45000)))),
    error("port-collision", "DASHBOARD_M", cluster(group(env=env(DASHBOARD_METRIC_PORT="8265")))),
    silent("port 0", cluster(group({"node-manager-port": "0", "object-manager-port": "0"}))),
    warning("port-collision", "proxy", cluster(group(sidecars=sidecar(8080)))),
    silent("a sidecar's own port", cluster(group(sidecars=sidecar(9090)))),
    error("port-collision", "Serve", service(group({"node-manager-port": "8000"}))),
    warning(
        "port-collision",
        "Serve",
        service(serving(11000), serving(11000), "http_options: {port: 11000}"),
    ),
    # Container ports
    silent("GCS moved in both places", cluster(MOVED)),
    warning("container-port", "7000", cluster(group({"port": "7000"}))),
    error(
        "container-port", "7000", cluster(group({"port": "7000"}, spec={"serviceType": "NodePort"}))
    ),
    warning("container-port", "9000", cluster(group(ports=ports(dashboard=9000)))),
    error("container-port", "9000", job(group(ports=ports(dashboard=9000)))),
    error("container-port", "9000", job(group({"dashboard-port": "9000"}))),
    error("container-port", "none named dashboard", job(group(ports=ports(ui=8265)))),
    silent("a cluster needs no dashboard port", cluster(group(ports=ports(ui=8265)))),
    silent(
        "the head's own Service has the port",
        job(
            group(
                ports=ports(gcs_server=6379),
                spec={"headService": {"spec": {"ports": [{"name": "dashboard", "port": 8265}]}}},
            )
        ),
    ),
    silent("its own `ray start`", job(group(command=OWN_START, ports=ports(dashboard=9000)))),
    warning("container-port", "client", cluster(group({"ray-client-server-port": "9001"}))),
    warning("container-port", "metrics", cluster(worker=group({"metrics-export-port": "9090"}))),
    # Addresses
    error("head-address", "7000", cluster(MOVED, group({"address": "demo-head-svc:6379"}))),
    silent("the right address", cluster(MOVED, group({"address": "demo-head-svc:7000"}))),
    warning("head-address", "6379", cluster(MOVED, group(env=env(RAY_ADDRESS="head:6379")))),
    silent("a client's address", cluster(worker=group(env=env(RAY_ADDRESS="ray://head:10001")))),
    error("dashboard-unreachable", "127.0.0.1", job(group({"dashboard-host": "127.0.0.1"}))),
    warning("dashboard-unreachable", "localhost", cluster(group({"dashboard-host": "localhost"}))),
    error("dashboard-unreachable", "RayService", service(group({"include-dashboard": "false"}))),
    silent("a cluster without a dashboard", cluster(group({"include-dashboard": "false"}))),
    # The host's network
    warning("host-network", "DNS", cluster(worker=group(pod={"hostNetwork": True}))),
    warning("host-network", "52365", cluster(group(pod=ON_HOST), group(pod=ON_HOST))),
    silent(
        "ports of its own",
        cluster(group(pod=ON_HOST), group(APART, ON_HOST, ports=ports(metrics=8081))),
    ),
    # Serve
    silent("Serve moved everywhere", service(serving(9000), serving(9000), SERVE_9000)),
    error("serve-port", "9000", service(serving(9000))),
    error("serve-port", "group small has no port", service(serving(9000), serve=SERVE_9000)),
    error("serve-port", "no Service", service(group(ports=ports(dashboard=8265)))),
    warning("serve-port", "HTTP", service(group(ports=ports(dashboard=8265, serve_grpc=9000)))),
    error("serve-port", "127.0.0.1", service(serve="http_options: {host: 127.0.0.1}")),
    # The autoscaler
    silent("GCS where the autoscaler looks", cluster(spec=AUTOSCALED)),
    error("autoscaler-gcs-port", "--gcs-address", cluster(MOVED, spec=AUTOSCALED)),
    error(
        "autoscaler-gcs-port", "cannot be told", cluster(MOVED, spec=AUTOSCALED), kuberay="1.6.0"
    ),
    error("autoscaler-gcs-port", "7001", cluster(MOVED, spec=told(7001))),
    silent("the autoscaler is told", cluster(MOVED, spec=told(7000))),
    error(
        "autoscaler-gcs-port",
        "Ray 2.59.0",
        cluster(
            group({"port": "7000"}, image="own", ports=ports(gcs_server=7000)),
            group(image="own"),
            spec=told(7000, "2.59.0"),
        ),
    ),
    error("autoscaler-needs-cpu", "small", cluster(worker=group(resources={}), spec=AUTOSCALED)),
    silent("num-cpus", cluster(worker=group({"num-cpus": "1"}, resources={}), spec=AUTOSCALED)),
    silent("a CPU request", cluster(group(resources={"requests": {"cpu": 1}}), spec=AUTOSCALED)),
    silent("no autoscaler", cluster(worker=group(resources={}))),
]
