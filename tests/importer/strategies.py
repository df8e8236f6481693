"""Settings of whole environments, most of which are valid."""

from hypothesis import strategies as st

from tests.support import CUSTOM_PORTS

pick = st.sampled_from


def some(required=None, /, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional)


def named(names, values, most=2):
    return st.dictionaries(pick(names.split()), values, max_size=most)


def several(*items):
    return st.lists(pick(items), max_size=2, unique_by=repr)


text = pick(["a b", "$HOME", "$(X) $$ `id`", 'it\'s "so"', "é\nEND\n# no", "1.10", "true", "<x>"])
secret = st.just({"secret": "keys", "key": "one"})
sizes = pick([{}, {"min": 0, "max": 3}, {"min": 2}, {"min": 1, "max": 8}])
flags = some(
    **{"num-cpus": pick([0, 3]), "temp-dir": text, "disable-usage-stats": st.booleans()},
    **{"object-store-memory": st.just(2**28)},
)
node = {
    "env": named("A B_2 c", text),
    "start_params": flags,
    "resources": named("disk accelerator_type:X", st.integers(0, 4)),
    "labels": named("zone example.com/pool", pick(["a", "1"])),
    "ports": some(metrics=st.just(9090), worker_range=st.just({"first": 30000, "last": 30999})),
}
shared = {
    "python_version": pick(["3.10", "3.11.9"]),
    "auth": st.just("none"),
    "env": node["env"],
    "ports": st.just(CUSTOM_PORTS | {"gcs": 6379})
    | some(gcs=st.just(61379), agent=st.just(9001), serve=st.just(9100)),
    "probes": some(period_seconds=pick([7, 30]), startup_seconds=pick([45, 900])),
    "tags": named("team Owner", pick(["ml", "A B"])),
    "allow": named(
        "dashboard client metrics serve worker_range",
        several("10.8.0.0/16", "fd00::/8", "namespace:tools", "sg-01"),
        3,
    ),
}


def sized(groups):
    return st.builds(dict.__or__, groups, sizes)


ec2_node = node | {
    "image": pick(["ami-01", "ami-02"]),
    "disk_gib": pick([64, 500]),
    "pip": several("torch==2.9.1", "a[b] >= 1"),
    "setup_commands": st.lists(text | st.just("pip install -U ray"), max_size=2),
    "security_group_ids": several("sg-0a", "sg-0b"),
    "subnet_ids": several("subnet-0a", "subnet-0b"),
}
ec2_workers = some(
    {"instance_type": pick(["c6i.large", "p4d.24xlarge"])},
    **ec2_node,
    spot=st.booleans(),
    efa=st.booleans(),
    node_config=some(
        KeyName=st.just("ops"),
        MetadataOptions=pick([{"HttpPutResponseHopLimit": 2}, None]),
        InstanceMarketOptions=st.just({"SpotOptions": {"MaxPrice": "1.5"}}),
    ),
)
ec2_cluster = some(
    **{key: ec2_node[key] for key in ("image", "pip", "setup_commands", "security_group_ids")},
    start_params=flags,
    head=some(**ec2_node, instance_type=st.just("m7g.large"), node_config=some(KeyName=text)),
    workers=named("cpu GPU.big", sized(ec2_workers)),
    ssh_user=st.just("ray"),
    idle_timeout_minutes=st.integers(0, 9),
    orphan_timeout_minutes=st.integers(1, 9),
    token_parameter=st.just("/ray/token"),
    cluster_config=some(upscaling_speed=st.just(2.5), rsync_exclude=st.just(["*.pyc"])),
)

SIDECAR = {"name": "logs", "image": "example/logs:1"}
POD_ADDRESS = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
pod = {
    "image": pick(["example/ray:1", "example/other@sha256:0a"]),
    "secret_env": named("TOKEN KEY", secret),
    "volumes": some(
        data=st.just({"mount_path": "/data", "source": {"emptyDir": {}}}),
        code=st.just(
            {"mount_path": "/c", "source": {"configMap": {"name": "c"}}, "read_only": True}
        ),
    ),
    "node_selector": named("pool spot", pick(["a", "true"])),
    "tolerations": several({"operator": "Exists"}, {"key": "gpu", "value": "1"}),
    "service_account": pick(["a", "b"]),
    "priority_class": pick(["high", "low"]),
    "pull_secrets": several("one", "two"),
    "restricted": st.booleans(),
    "pod_template": pick(
        [
            {"spec": {"terminationGracePeriodSeconds": 5}},
            {"spec": {"containers": [SIDECAR]}},
            {"spec": {"containers": [{"name": "ray", "env": [POD_ADDRESS]}]}},
            {"spec": {"containers": [{"name": "ray", "resources": {"limits": None}}]}},
            {"spec": {"containers": [{"name": "ray", "livenessProbe": None}]}},
            {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": None, "a": "b"}}},
        ]
    ),
}
pods = node | pod | {"cpu": pick([2, "500m", 1.5]), "memory": pick(["2Gi", "9G"])}
workload = pod | {
    "namespace": pick(["ray", "team"]),
    "queue": pick(["research", "legacy"]),
    "head": some(**pods),
    "workers": named("cpu gpu", sized(some(**pods, gpu=pick([0, 2]), hosts=pick([1, 4])))),
    "start_params": flags,
    "host_network": st.booleans(),
    "autoscaling": st.booleans(),
    "idle_timeout_minutes": st.integers(0, 9),
    "redis": some({"address": st.just("redis:6379")}, password=secret),
    "network_policy": st.booleans(),
    "pod_monitor": some(prometheus_namespace=st.just("obs"), labels=st.just({"release": "p"})),
    "manifest": st.just({"metadata": {"annotations": {"a": "b"}, "labels": {"c": "d"}}}),
}
job = some(
    {"entrypoint": text},
    **workload,
    runtime_env=some(pip=st.just(["a"]), env_vars=node["env"]),
    deadline_seconds=st.just(60),
    retries=pick([0, 2]),
    clean_up=st.booleans(),
)
service = some(
    {"serve_config": some({"applications": st.just([{"import_path": "a:b"}])}, x=text)},
    **workload,
    expose=pick(["internal", "public"]),
    allow_public=st.just(["serve"]),
)
amounts = some(cpu=st.just(400), memory=st.just("4Ti"), other=st.just({"example.com/x": 1}))
queue = {
    "capability": amounts,
    "priority": st.just(3),
    "manifest": st.just({"spec": {"dequeueStrategy": "fifo"}}),
}
platform = some(
    {"volcano": st.just({"reclaim": True})},
    queues=some({"research": some(**queue, weight=st.just(2), reclaimable=st.booleans())}),
) | some(
    {
        "volcano": st.just({"policy": "capacity"}),
        "queues": some({"research": some(**queue, parent=pick(["legacy", "root"]))}),
    }
)


@st.composite
def kubernetes(draw):
    settings = draw(platform)
    settings["queues"] = {"research": {}, "legacy": {"existing": True}} | settings.get("queues", {})
    settings["operator"] = draw(pick([{}, {"existing": True}, {"namespace": "operators"}]))
    section, one = draw(
        pick([("clusters", some(**workload)), ("jobs", job), ("services", service)])
    )
    settings[section] = {"main": draw(one)}
    return settings | draw(some(clusters=st.just(settings.get("clusters", {}) | {"other": {}})))


version = {"ray_version": pick(["2.61.0", "2.61.0", "2.52.1", "2.51.1"])}
on_ec2 = some(
    version | {"ec2": some({"clusters": some({"main": ec2_cluster})})},
    **shared,
    network=st.just({"existing": {"subnet_ids": ["subnet-01", "subnet-02"]}}),
)
on_kubernetes = some(version | {"kubernetes": kubernetes()}, **shared)
