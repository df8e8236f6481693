# Usage: boot.sh [node|autoscaler]. With no argument, first installs Ray and fetches the agent.
source /etc/ray/boot.env
PATH=~/.ray/venv/bin:$PATH
# With no boto3 yet, the console is the only place where a failure can be reported.
step() { "${@:2}" || { echo "pulumi-ray: failed at step: $1"; exit 1; }; }
if [ $# = 0 ]; then
  install -D /etc/ray/install.sh ~/.ray/install.sh
  step "install Ray" bash ~/.ray/install.sh "$BOOT_PYTHON_VERSION" "$BOOT_RAY_VERSION"
  fetch='import boto3, sys; boto3.client("s3", sys.argv[1]).download_file(*sys.argv[2:])'
  python3 -c "$fetch" "$BOOT_REGION" "$BOOT_BUCKET" agent.py /etc/ray/agent.py ||
    step "fetch the agent" test -s /etc/ray/agent.py # an earlier boot's copy will do
else
  source ~/.ray/env
fi
exec python3 /etc/ray/agent.py "$@"
