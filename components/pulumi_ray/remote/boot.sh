# Installs Ray, fetches the head's agent and hands over to it.
source /etc/ray/boot.env
# With no boto3 yet, the console is the only place where a failure can be reported.
step() { "${@:2}" || { echo "pulumi-ray: failed at step: $1"; exit 1; }; }
install -D /etc/ray/install.sh ~/.ray/install.sh
step "install Ray" bash ~/.ray/install.sh "$BOOT_PYTHON_VERSION" "$BOOT_RAY_VERSION"
PATH=~/.ray/venv/bin:$PATH
fetch='import boto3, sys; boto3.client("s3", sys.argv[1]).download_file(*sys.argv[2:])'
step "fetch the agent" python3 -c "$fetch" "$BOOT_REGION" "$BOOT_BUCKET" agent.py /etc/ray/agent.py
exec python3 /etc/ray/agent.py
