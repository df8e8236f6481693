"""Stacks that share one cluster, whose programs' own requests are recorded and can be failed."""

import json

from tests.e2e.editable import EditableStack

QUEUE = ("scheduling.volcano.sh/v1beta1", "Queue")
CLUSTER = ("ray.io/v1", "RayCluster")
DEPLOYMENT = ("apps/v1", "Deployment")
LEASE = ("coordination.k8s.io/v1", "Lease")
CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
EXISTING = {"operator.existing": True, "volcano.existing": True}

# Only the program's requests fail. Those of the provider, which would delete, go through.
PROGRAM = """
import json, os, random
import pulumi, pulumi_ray
from pulumi_ray.kubernetes.client import api, reads

send, reads.PAUSE_SECONDS = api.request, ()

def request(access, method, path, *more):
    with open(os.environ["REQUESTS"], "a") as log:
        print(json.dumps([method, path.partition("?")[0]]), file=log)
    seed, share = os.environ.get("FAILURES", "0 0").split()
    chance = random.Random(seed + path)
    if method == "GET" and chance.random() < float(share):
        raise api.ApiError("made to fail", chance.choice([None, 401, 403, 500]))
    return send(access, method, path, *more)

api.request = request
pulumi_ray.RayEnvironment.from_config()
"""


class Tenant(EditableStack):
    def __init__(self, sandbox, name, changes=(), config=()):
        settings = {"ray_version": "2.61.0", "kubernetes": {}}
        super().__init__(sandbox.stack(name, {}, PROGRAM), settings, config=config)
        self._log = self.stack.path / "requests"
        self.stack.env["REQUESTS"] = str(self._log)
        self.edit(changes)

    def refused(self, changes, *command):
        """What a command that must fail prints, by default an `up` with no preview."""
        before = self.settings
        result = self.edit(changes).run(*command or ("up", "--yes", "--skip-preview"), check=False)
        self.settings = before
        self.edit({})
        assert result.returncode, result.stdout
        assert "Traceback" not in result.stdout
        return " ".join((result.stdout + result.stderr).split())

    def fail_reads(self, share, seed=0):
        self.stack.env["FAILURES"] = f"{seed} {share}"

    def writes(self):
        """The paths that the program itself has written to since this was last asked."""
        requests = [json.loads(line) for line in self._log.read_text().splitlines()]
        self._log.unlink()
        assert requests
        return [path for method, path in requests if method != "GET"]


def uid(server, *address):
    return (server.get(*address) or {"metadata": {}})["metadata"].get("uid")


def installation(server):
    return {obj["metadata"]["name"]: obj["metadata"]["uid"] for obj in server.list(*DEPLOYMENT)}
