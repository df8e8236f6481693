"""The cluster under test: a context that the user names, or the sandbox's node."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from pulumi_ray.upstream import versions
from sandbox import Sandbox, Stack, UnavailableError
from sandbox.kubectl import Kubectl, kubectl_program
from sandbox.kubernetes.control_plane import CONTEXT
from sandbox.supplied import Supplied

RAY = "2.61.0"
KUBERAY = os.environ.get("CONFORMANCE_KUBERAY") or versions.DEFAULT_KUBERAY
VOLCANO = os.environ.get("CONFORMANCE_VOLCANO") or versions.DEFAULT_VOLCANO
# The first with token authentication.
OLD_KUBERAY = "1.5.1"

NOTHING_SUPPLIED = """\
There is no cluster to test. Supply one of these (see docs/conformance.md):
  - a cluster with neither KubeRay nor Volcano on it:  make conformance CONTEXT=kind-kind
  - for the sandbox's node, as root:  SANDBOX_IMAGES, SANDBOX_KUBERNETES_PLUGIN and
    SANDBOX_HELM_REPOSITORY, and SANDBOX_PULUMI for a current CLI"""


class Target:
    def __init__(self, context, env, workdir, charts, sandbox=None):
        self.context, self.workdir, self.charts = context, workdir, charts
        self.sandbox = sandbox
        self.enforces_policies = not sandbox or bool(sandbox.supplied.policy_enforcer)
        self.env = env
        self.kubectl = Kubectl(context, env)

    def stack(self, name, program=None):
        return Stack(name, Path(tempfile.mkdtemp(dir=self.workdir)), self.env, {}, program)


@contextmanager
def chosen_target():
    supplied = Supplied.from_environment()
    if context := os.environ.get("CONFORMANCE_CONTEXT"):
        with tempfile.TemporaryDirectory() as folder, supplied.chart_settings() as charts:
            yield Target(context, _only(context, Path(folder), supplied), Path(folder), charts)
    elif supplied.runs_operators:
        with Sandbox(aws=bool(supplied.karpenter), node=[RAY], supplied=supplied) as sandbox:
            yield Target(CONTEXT, sandbox.env, sandbox.workdir, sandbox.chart_settings, sandbox)
    else:
        raise UnavailableError(NOTHING_SUPPLIED)


def _only(context, folder, supplied):
    """The user's environment, with a kubeconfig that has this context alone, and a local state."""
    view = ["config", "view", "--minify", "--flatten", "--context", context]
    found = subprocess.run([kubectl_program(), *view], capture_output=True, text=True)
    if found.returncode:
        raise UnavailableError(f"cannot use the context {context}: {found.stderr.strip()}")
    (folder / "kubeconfig").write_text(found.stdout)
    programs = [each.parent for each in (supplied.pulumi, supplied.kubernetes_plugin) if each]
    path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
    if not shutil.which("pulumi", path=path):
        raise UnavailableError("the Pulumi CLI is not on PATH. Install it, or set SANDBOX_PULUMI.")
    return os.environ | {
        "PATH": path,
        "KUBECONFIG": str(folder / "kubeconfig"),
        "PULUMI_CONFIG_PASSPHRASE": "conformance",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }
