from tests.rules.support import AUTOSCALED, cluster, error, group, job, queue, silent, warning

LABEL = "volcano.sh/queue-name"
QUEUED = {"labels": {LABEL: "team"}}
SELECTS = {"rayClusterSpec": None, "clusterSelector": {"ray.io/cluster": "shared"}}
FIXED, SCALING = cluster(metadata=QUEUED), cluster(metadata=QUEUED, spec=AUTOSCALED)
WITH_GPU = cluster(worker=group(resources={"limits": {"nvidia.com/gpu": 1}}), metadata=QUEUED)
TWO_HOSTS = cluster(worker=group(spec={"numOfHosts": 2}), metadata=QUEUED)


def capped(cpu, name="team", **spec):
    return queue(name, capability={"cpu": cpu}, **spec)


def chain(depth):
    return [
        queue(f"q{level}", parent=f"q{level - 1}" if level else "root") for level in range(depth)
    ]


def deserving(name, cpu, **spec):
    return queue(name, deserved={"cpu": cpu}, **spec)


ROWS = [
    silent("a gang that just fits", FIXED, capped(4)),
    error("gang-exceeds-queue", "4 cpu", FIXED, capped("3999m")),
    error("gang-exceeds-queue", "8Gi memory", FIXED, queue(capability={"memory": "8G"})),
    error("gang-exceeds-queue", "gpu", WITH_GPU, queue(capability={"nvidia.com/gpu": 0})),
    error("gang-exceeds-queue", "6 cpu", TWO_HOSTS, capped(5)),
    error("gang-exceeds-queue", "4.5 cpu", job(metadata=QUEUED), capped(4)),
    error("gang-exceeds-queue", "queue all", FIXED, queue(parent="all"), capped(3, "all")),
    silent("zero CPUs are no limit", FIXED, capped(0)),
    silent("another queue is small", FIXED, queue(), capped(1, "other")),
    warning("gang-outgrows-queue", "sidecar", SCALING, capped(4)),
    warning("gang-outgrows-queue", "at its max", SCALING, capped(8)),
    silent("room to grow", SCALING, capped("8500m")),
    error("queue-not-leaf", "Use child", FIXED, queue(), queue("child", parent="team")),
    error("queue-not-leaf", "root", cluster(metadata={"labels": {LABEL: "root"}})),
    warning("queue-unknown", "Did you mean teams?", FIXED, queue("teams")),
    silent("the queues are elsewhere", FIXED),
    silent("the default queue", cluster(metadata={"labels": {LABEL: "default"}}), queue()),
    warning("queue-label-misplaced", "default", cluster(metadata={"annotations": {LABEL: "team"}})),
    silent("in both places", cluster(metadata={"annotations": {LABEL: "team"}, **QUEUED})),
    error("volcano-operator", "Initializing", job(own=SELECTS, metadata=QUEUED)),
    silent("no Volcano", job(own=SELECTS)),
    error("kind-unknown", "Did you mean Queue?", {**queue(), "kind": "QUEUE"}),
    silent("a kind that is not checked", {**queue(), "kind": "PodGroup"}),
    error("name", "Team A", queue("Team A")),
    error("name", "''", queue("", deserved={"cpu": 1}), queue(deserved={"cpu": 2})),
    silent("a dotted name", queue("1.team")),
    # The webhook
    error("queue-amounts", "zero or more", capped(-1)),
    error("queue-amounts", "64GB", queue(capability={"memory": "64GB"})),
    error("queue-amounts", "not deserved", queue(guarantee={"resource": {"cpu": 1}})),
    error("queue-amounts", "below the 5", capped(4, deserved={"cpu": 5})),
    silent("all equal", capped(4, deserved={"cpu": "4"}, guarantee={"resource": {"cpu": "4000m"}})),
    error("queue-amounts", "weight", queue(weight=65536)),
    silent("the largest weight", queue(weight=65535)),
    error("queue-parent", "circle", queue(parent="team")),
    error("queue-parent", "circle", queue(parent="b"), queue("b", parent="team")),
    error("queue-parent", "5 levels", *chain(6)),
    silent("five levels", *chain(5)),
    warning("queue-parent", "absent", queue(parent="absent")),
    error("queue-exceeds-parent", "ancestor all", capped(9, parent="all"), capped(8, "all")),
    error(
        "queue-exceeds-parent",
        "9 cpu",
        deserving("all", 8),
        deserving("a", 4, parent="all"),
        deserving("b", 5, parent="all"),
    ),
    silent("a child as large as its parent", deserving("all", 8), deserving("a", 8, parent="all")),
]
