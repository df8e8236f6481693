# Usage: install.sh PYTHON_VERSION RAY_VERSION. Installs them, unless the image has both.
set -euo pipefail
hook='PATH=~/.ray/venv/bin:$PATH; [ ! -f ~/.ray/env ] || source ~/.ray/env'
grep -qsxF "$hook" ~/.bashrc || printf '\n%s\n' "$hook" >>~/.bashrc
PATH=~/.ray/venv/bin:$PATH
python3 - "$1" "$2" 2>/dev/null <<'END' && exit
import importlib.metadata as packages, platform, sys
[packages.version(name) for name in ("aiohttp_cors", "boto3", "pip")]
assert (platform.python_version() + ".").startswith(sys.argv[1] + ".")
assert packages.version("ray") == sys.argv[2]
END
rm -rf ~/.ray/venv && hash -r
if ! python3 -m pip --version >/dev/null 2>&1; then
  for _ in {1..30}; do sudo -E apt-get -q update && break || sleep 5; done
  sudo -E apt-get -qy -o DPkg::Lock::Timeout=300 install --no-install-recommends python3-pip
fi
# One version of uv knows one newest patch of each Python, and Ray wants the same on every node.
python3 -m pip install --quiet --upgrade --target ~/.ray/uv uv==0.13.15
export UV_PYTHON_PREFERENCE=${UV_PYTHON_PREFERENCE:-only-managed}
[ -z "${PIP_INDEX_URL:-}" ] || export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$PIP_INDEX_URL}
~/.ray/uv/bin/uv venv --seed --python "$1" ~/.ray/venv
~/.ray/uv/bin/uv pip install --python ~/.ray/venv "ray[default]==$2" boto3
