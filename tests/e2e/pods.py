"""Runs the pods that the model of KubeRay makes on the sandbox's node, and looks into them."""

import json

from sandbox.processes import wait_until

_REQUEST = """
import http.client, json, sys
host, port, method, path, body, headers = json.loads(sys.argv[1])
try:
    connection = http.client.HTTPConnection(host, port, timeout=60)
    connection.connect()
    if path:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
    print(json.dumps([response.status, response.read().decode()] if path else [0, ""]))
except OSError:
    print("null")
"""
_KILL = """
import ray, psutil, sys  # Ray brings psutil along
(process,) = [each for each in psutil.process_iter() if each.name() == sys.argv[1]]
process.kill()
"""


class Pod:
    def __init__(self, kubectl, manifest):
        self.kubectl, self.name = kubectl, manifest["metadata"]["name"]
        self.container = manifest["spec"]["containers"][0]
        self.ports = {p["name"]: p["containerPort"] for p in self.container.get("ports", [])}
        manifest["spec"]["terminationGracePeriodSeconds"] = 1
        kubectl.apply(manifest)

    @property
    def status(self):
        return self.kubectl.get("pod", self.name)["status"]

    @property
    def address(self):
        return self.status["podIP"]

    def has(self, state):
        """Whether, by the kubelet's own probes, the first container is `started` or `ready`."""
        statuses = self.status.get("containerStatuses", [])
        return any(status[state] for status in statuses if status["name"] == self.container["name"])

    def logs(self):
        return self.kubectl("logs", self.name, "--all-containers", "--ignore-errors")

    def wait_until(self, predicate, what, timeout=180):
        try:
            wait_until(predicate, f"{what} in {self.name}", timeout, pause=1)
        except TimeoutError as error:
            described = self.kubectl("describe", "pod", self.name)[-2000:]
            raise TimeoutError(f"{error}\n{described}\n{self.logs()[-4000:]}") from None

    def request(self, port, path, token=None, method="GET", body=None):
        """The status and the text of the answer at the pod's address, or None if there is none."""
        headers = {"Content-Type": "application/json", "User-Agent": "test"}  # Ray 2.51 needs one
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        asked = [self.address, port, method, path, body and json.dumps(body), headers]
        return json.loads(self.kubectl.python(self.name, _REQUEST, json.dumps(asked)))

    def listens(self, port):
        return self.request(port, None) is not None

    def answer(self, port, path, token=None):
        return (self.request(port, path, token) or [None])[0]

    def probe(self, kind):
        asked = self.container[f"{kind}Probe"]["httpGet"]
        return self.answer(asked["port"], asked["path"])

    def kill(self, program):
        self.kubectl.python(self.name, _KILL, program)
