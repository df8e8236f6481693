"""What a launcher's nodes run."""

from tests.rules.rows.launchers import head, one
from tests.rules.support import HEAD_START, WORKER_START, error, launcher, silent, warning

MOUNT = {"file_mounts": {"~/project": "./work"}}
RAY = "'ray[default]==2.60.1'"
IN_ENV = f"source ~/env/bin/activate && pip install {RAY}"


def setup(*commands, **changes):
    return launcher({"docker": None, "setup_commands": list(commands), **changes})


ROWS = [
    # An earlier command's shell
    warning("shell-state", "conda activate ml", setup("conda activate ml", "pip install a")),
    warning("shell-state", "cd app", setup("git clone URL app && cd app", "pip install -e .")),
    warning("shell-state", "export HF_HOME`", setup("export HF_HOME=/data")),
    warning(
        "shell-state", "ulimit -n", one("head_start_ray_commands", ["ulimit -n 9", HEAD_START])
    ),
    warning("shell-state", "$DATA is empty", setup("export DATA=/d; mkdir $DATA", "ls $DATA")),
    warning("shell-state", "does not activate", setup(IN_ENV)),
    warning("shell-state", "~/env/bin/pip", setup(f"~/env/bin/pip install {RAY}")),
    warning("shell-state", "`newgrp docker` opens", setup("newgrp docker", "docker ps")),
    silent("a shell that is given its commands", setup("echo ls | sudo su", "sudo su -c ls")),
    silent("kept in .bashrc", setup(IN_ENV, "echo 'source ~/env/bin/activate' >> ~/.bashrc")),
    silent("a variable kept too", setup("echo 'export A=1' >> ~/.bashrc; export A=1", "ls $A")),
    silent("going back", setup("cd app && make && cd ..", "source ~/.bashrc")),
    silent("a script that does work", setup("source /opt/install.sh")),
    silent("a here-document", setup("cat > run <<'END'\ncd app\nsleep infinity\nit's\nEND")),
    silent("set for one command", setup("A=1 make", "for A in 1 2; do echo $A; done")),
    silent("Python's own variables", setup("python -c 'a=1'")),
    # Commands that do not return
    warning("setup-command", "tail -f", setup("tail -f /var/log/syslog")),
    warning("setup-command", "--block", setup("ray start --head --block")),
    warning("start-command", "sleep infinity", launcher(worker=f"{WORKER_START}; sleep infinity")),
    silent("in the background", setup("nohup jupyter lab --no-browser >log 2>&1 &")),
    warning("setup-command", "apt-get install", setup("sudo apt-get install ffmpeg")),
    warning("setup-command", "pip uninstall", setup("python -m pip uninstall numpy")),
    silent(
        "answered", setup("sudo apt-get install -qy a", "yes | pip uninstall a", "apt -y install a")
    ),
    warning("setup-command", "apt-get -q install", setup("sudo -u root apt-get -q install a")),
    warning("start-command", "no `ray start`", one("worker_start_ray_commands", ["ray stop"])),
    # Text that a shell changes
    warning("setup-command", "'numpy<2'", setup("pip install numpy<2")),
    warning("setup-command", "'torch>=2.1'", setup("pip install a torch>=2.1 b")),
    warning("setup-command", "never closed", setup("echo it's")),
    silent("quotes that nest", setup("echo $'it\\'s'", """echo "$(echo "it's")" >a""")),
    silent(
        "real redirections", setup("pip install 'numpy<2' a>/dev/null 2>&1", "pip install b >1.log")
    ),
    warning("head-address", "empty on the head", head("--node-ip-address=$RAY_HEAD_IP")),
    error("start-command", "~/tmp", launcher({"docker": None}, f"{HEAD_START} --temp-dir=~/tmp")),
    silent(
        "a ~ that is expanded",
        launcher({"docker": None}, f"{HEAD_START} --temp-dir ~/tmp"),
        head("--temp-dir=~/a"),
    ),
    warning("start-command", "$HOSTNAME is quoted", head("--node-name='$HOSTNAME'")),
    error("start-flag-value", "not an absolute path", head("--temp-dir=tmp")),
    warning("start-flag-value", "older one", launcher(worker=f"{WORKER_START} --temp-dir=tmp")),
    warning(
        "start-command", "~/t", launcher({"docker": None}, worker=f"{WORKER_START} --temp-dir=~/t")
    ),
    error("start-flag-value", "not a list of labels", head("--labels=spot")),
    error("start-flag-value", "'1'", head("""--resources='{"a": "1"}'""")),
    silent("labels", head("--labels=a=b,c="), head("""--labels='{"a": "b"}'""")),
    warning("shell-splits", "after NOTE", one("docker.run_options", ["-e NOTE=two words"])),
    warning("shell-splits", "at &dir=", setup("pip install git+https://a.test/b#egg=b&dir=c")),
    silent("an address in quotes", setup("wget 'https://a.test/?a=1&b=2'")),
    warning("shell-splits", "my data", one("file_mounts", {"/srv/my data": "data"})),
    silent(
        "options over several items",
        one("docker.run_options", ["-v", "/a:/a", "-e A='b c'", "$(gpus)"]),
    ),
    # What is installed
    warning("setup-command", "ray[default]", setup("pip install -U ray[tune]")),
    warning("setup-command", "ray[default]", setup("pip -q install ray")),
    silent("an extra that includes it", setup("pip install 'ray[serve]'", "pip install ray")),
    silent("an image that has it", one("setup_commands", ["pip install ray==2.60.1"])),
    warning("setup-command", "boto3", setup(f"pip install {RAY}", head_setup_commands=[])),
    # Paths
    warning("local-path", "requirements.txt", setup("pip install -r requirements.txt", **MOUNT)),
    warning("local-path", "under ~/project", setup("bash work/install.sh", **MOUNT)),
    silent("mounted", setup("pip install -r project/all.txt", "bash ~/project/a.sh", **MOUNT)),
    silent("fetched", setup("curl -O https://example.com/a.sh", "bash a.sh")),
    silent(
        "perhaps in the image", launcher({"docker.image": "own:1", "setup_commands": ["sh a.sh"]})
    ),
    warning("local-path", "Swap", one("file_mounts", {"./work": "/home/ubuntu/work"})),
    warning(
        "local-path",
        "only in the container",
        launcher({**MOUNT, "initialization_commands": ["sh ~/project/a.sh"]}),
    ),
    warning(
        "local-path",
        "cluster.yaml",
        launcher(head="ray start --head --autoscaling-config=cluster.yaml"),
    ),
    # Credentials
    warning("env-credential", "password", setup("docker login -u me --password hunter2")),
    warning("env-credential", "HF_TOKEN", setup("echo 'export HF_TOKEN=hunter2' >> ~/.bashrc")),
    warning("env-credential", "DB_PASSWORD", one("docker.run_options", ["-e DB_PASSWORD=hunter2"])),
    warning(
        "env-credential",
        "aws_secret_access_key",
        setup("aws configure set aws_secret_access_key hunter2"),
    ),
    error("env-credential", "a URL", setup("git clone https://me:hunter2@example.com/a")),
    warning(
        "env-credential",
        "Remove aws_credentials",
        one("provider.aws_credentials.aws_secret_access_key", "hunter2"),
    ),
    silent(
        "a credential that is fetched",
        setup('HF_TOKEN="$(cat /run/t)" hf download a', "TOKEN=$T make"),
    ),
]
