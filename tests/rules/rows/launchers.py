from tests.rules.support import HEAD_START, IMAGE, WORKER_START, error, launcher, silent, warning

HEAD, CPU = "available_node_types.head", "available_node_types.cpu"
KEY = {"auth.ssh_private_key": "~/key.pem"}
KEY_NAMES = {f"{HEAD}.node_config.KeyName": "key", f"{CPU}.node_config.KeyName": "key"}
PROFILE = {f"{CPU}.node_config.IamInstanceProfile": {"Name": "workers"}}
BY_PIP = {"docker": None, "setup_commands": ["pip install 'ray[default]==2.60.1'"]}
LOCAL = {
    "provider": {"type": "local", "region": None, "head_ip": "10.0.0.1", "worker_ips": []},
    "available_node_types": None,
    "head_node_type": None,
}
USUAL_HEAD = {"ray.head.default": {"resources": {}, "node_config": {"InstanceType": "m6i.large"}}}


def one(path, value):
    return launcher({path: value})


def head(flags):
    return launcher(head=f"{HEAD_START} {flags}")


def joins(address):
    return launcher(worker=f"ray start --address={address}")


ROWS = [
    silent("a plain file", launcher()),
    # Keys
    error("launcher-key-dropped", "min_workers", one("initial_workers", 1)),
    error("launcher-key-dropped", "refuses", one("head_node", {"InstanceType": "m5.large"})),
    warning("launcher-key-dropped", "ignores", one("head_node", {})),
    warning("launcher-key-dropped", "ignores", one("min_workers", 1)),
    silent("the local provider", launcher({**LOCAL, "min_workers": 1})),
    error("launcher-key", "Did you mean max_workers?", one("max_worker", 1)),
    error("launcher-key", "ssh_user", one("auth.sshuser", "ubuntu")),
    error("launcher-key", "run_options", one("docker.run_option", [])),
    error("launcher-key", "no field InstanceType", one(f"{CPU}.InstanceType", "m5.large")),
    error("launcher-key", "no field image", one(f"{CPU}.docker.image", IMAGE)),
    silent(
        "open sections",
        launcher({"provider.type": "gcp", "provider.own": 1, f"{CPU}.node_config.own": 1}),
    ),
    error("launcher-key", "whole number", one("max_workers", 1.5)),
    silent("a whole float", one("max_workers", 4.0)),
    error("launcher-key", "a number", one("idle_timeout_minutes", "5m")),
    error("launcher-key", "below zero", one("upscaling_speed", -0.5)),
    silent("fractions", launcher({"idle_timeout_minutes": 0.5, "upscaling_speed": 0})),
    error("launcher-key", "a list", one("setup_commands", "pip install ray")),
    error("launcher-key", "quotes", one("setup_commands", [{"echo a": "b"}])),
    error("launcher-key", "true or false", one("docker.pull_before_run", "always")),
    error("launcher-key", "token or disabled", one("auth_mode", "none")),
    error("launcher-key", "whole number", one(f"{CPU}.resources.GPU", 0.5)),
    error("launcher-key", "text", one(f"{CPU}.labels.spot", True)),
    warning("launcher-key", "left out", one("cluster_name", None)),
    error("launcher-key", "required", one(f"{CPU}.node_config", None)),
    error("launcher-key", "required", one("docker.container_name", None)),
    error("launcher-key", "required", one("docker.image", None)),
    error("launcher-key", "required", one("auth.ssh_proxy_use_node_id", True)),
    error("launcher-key", "head or cpu", one("head_node_type", "master")),
    silent(
        "Ray's default name for the head",
        launcher({"head_node_type": None, HEAD: None, "available_node_types": USUAL_HEAD}),
    ),
    # Limits
    error("worker-limits", "3 is above max", one(CPU, {"min_workers": 3, "max_workers": 2})),
    error("worker-limits", "add up to 5", one(f"{CPU}.min_workers", 5)),
    error("worker-limits", "default", launcher({"max_workers": None, f"{CPU}.min_workers": 3})),
    warning("worker-limits", "never have 5", one(f"{CPU}.max_workers", 5)),
    silent("at the limit", one(CPU, {"min_workers": 4, "max_workers": 4})),
    # The head's address
    error("head-address", "lost", joins(":6379")),
    error("head-address", "lost", joins("localhost:6379")),
    error("head-address", "quoted", joins("'$RAY_HEAD_IP:6379'")),
    error("head-address", "escaped", joins(r"\$RAY_HEAD_IP:6379")),
    error("head-address", "escaped", joins("$$RAY_HEAD_IP:6379")),
    error("head-address", "no port", joins("$RAY_HEAD_IP")),
    error("head-address", "no --address", launcher(worker="ray start")),
    error("head-address", "7000", head("--port=7000")),
    error(
        "head-address",
        "left out",
        launcher({"worker_start_ray_commands": None}, f"{HEAD_START} --port 7000"),
    ),
    warning("head-address", "10.0.0.4", joins("10.0.0.4:6379")),
    silent("braces and quotes", joins('"${RAY_HEAD_IP}:6379"')),
    silent("a port from a variable", joins("$RAY_HEAD_IP:$PORT"), head("--port $PORT")),
    silent("an inner shell", launcher(worker=f"bash -lc '{WORKER_START}'")),
    silent(
        "escaped for an inner shell",
        launcher(worker=r'bash -c "ray start --address=\$RAY_HEAD_IP:6379"'),
    ),
    # Start commands
    error("start-command", "--head", launcher(head=HEAD_START.replace(" --head", ""))),
    error("start-command", "--autoscaling-config", launcher(head="ray start --head")),
    silent("a head alone", launcher({CPU: None}, "ray start --head")),
    silent("flags in a variable", launcher(head="ray start $FLAGS", worker="ray start $FLAGS")),
    silent("more flags in a variable", head("--node-manager-port=10002 $PORT_FLAGS")),
    warning("start-command", "--block", launcher(worker=f"{WORKER_START} --block")),
    error("start-command", "never closed", head("--node-name='a")),
    silent(
        "shell around it",
        launcher(head=f"ulimit -n 9; A=1 {HEAD_START} \\\n -v >log 2>&1 # it's up"),
    ),
    warning("start-flag-repeated", "twice", head("--num-gpus=1 --num-gpus 2")),
    silent("the same value twice", head("--num-gpus=1 --num-gpus 1")),
    error("start-flag-unknown", "num-cpus", head("--num_cpus=1")),
    error("start-flag-value", "JSON", head('--resources={"a": 1}')),
    error("start-flag-value", "no flag", head("\u2013num-cpus=1")),
    silent("quoted JSON", head("""--resources '{"a": 1}'""")),
    error("port-collision", "10002-19999", head("--dashboard-port=12000")),
    error("port-collision", "8076", head("--node-manager-port=8076 --object-manager-port=8076")),
    silent("no metrics on 8080 here", head("--dashboard-port=8080")),
    # Versions
    error("version-mismatch", "2.59.0", one("docker.worker_image", "rayproject/ray:2.59.0")),
    error("version-mismatch", "2.59.0", one(f"{CPU}.docker.worker_image", "rayproject/ray:2.59.0")),
    error(
        "version-mismatch",
        "2.59.0",
        launcher({**BY_PIP, "worker_setup_commands": ["pip install ray==2.59.0"]}),
    ),
    silent(
        "another package",
        launcher({**BY_PIP, "worker_setup_commands": ["pip install xgboost-ray==2.0.0"]}),
    ),
    # Keys, roles and zones
    error("ssh-key", "no KeyName", launcher(KEY)),
    warning("ssh-key", "replaces", launcher(KEY_NAMES)),
    silent("a key pair", launcher(KEY | KEY_NAMES)),
    silent(
        "a key in user data",
        launcher({**KEY, f"{HEAD}.node_config.KeyName": "key", f"{CPU}.node_config.UserData": "x"}),
    ),
    warning("pass-role", "PassRole", launcher(PROFILE)),
    silent(
        "the head's own role",
        launcher({**PROFILE, f"{HEAD}.node_config.IamInstanceProfile.Name": "head"}),
    ),
    error("placement", "us-east-1a", one("provider.availability_zone", "eu-west-1a, us-east-1a")),
    error(
        "placement",
        "eu-west-2a",
        one(f"{CPU}.node_config.Placement.AvailabilityZone", "eu-west-2a"),
    ),
    error("placement", "not a region", one("provider.region", "eu-west-1a")),
    error("placement", "InstanceType", one(f"{CPU}.node_config.InstanceType", None)),
    silent("a local zone", one("provider.availability_zone", "eu-west-1a,eu-west-1-lon-1a")),
    silent("another cloud", launcher({"provider": {"type": "gcp", "region": "us-west1"}, **KEY})),
]
