"""One cluster for the whole run, which is left as it was found."""

import signal
from contextlib import ExitStack

import pytest

from sandbox import UnavailableError
from tests.conformance.deployment import PREFIX, Deployment, job
from tests.conformance.target import chosen_target

CHART_NAMESPACES = ("kuberay-system", "volcano-system")
IN_BACKGROUND = ("--ignore-not-found", "--wait=false")
FIRST_JOB = """python -c "
import ray
where = ray.remote(lambda: __import__('os').environ['RAY_NODE_TYPE_NAME'])
print('ran on', ray.get(where.remote()))" && echo "as user $(id -u)"
"""


def ours(target):
    """All that the suite may leave behind, since a destroy keeps namespaces and CRDs."""
    names = target.kubectl("get", "namespaces,crds", "-o", "name").split()
    return [
        name
        for name in names
        if name.endswith((".ray.io", ".volcano.sh"))
        or name.removeprefix("namespace/").startswith((PREFIX, *CHART_NAMESPACES))
    ]


def empty_out(target):
    for kind in ("namespace/", "customresourcedefinition"):
        if left := [name for name in ours(target) if name.startswith(kind)]:
            target.kubectl("delete", *left, timeout=600)


@pytest.fixture(scope="session")
def target():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it still cleans up
    with ExitStack() as cleanup:
        try:
            chosen = cleanup.enter_context(chosen_target())
        except UnavailableError as error:
            pytest.exit(str(error), returncode=2)
        if found := ours(chosen):
            listed = ", ".join(found[:3])
            pytest.exit(f"The suite would remove {listed}. Give it an empty cluster.", returncode=2)
        cleanup.callback(empty_out, chosen)
        yield chosen


class Platform:
    """KubeRay, Volcano, a queue and a job in one stack, which most tests then build on."""

    def __init__(self, target):
        self.target, self.deployment = target, None

    def install(self):
        if not self.deployment:
            self.deployment = Deployment(self.target, "platform", installs=True)
            workers = {"head.start_params.num-cpus": 0, "workers.cpu.min": 1}
            settings = {
                "queues.first.capability.cpu": 4,
                "jobs.first": job(FIRST_JOB, queue="first"),
            }
            settings |= {f"jobs.first.{key}": value for key, value in workers.items()}
            self.output = self.deployment.up(settings, "--parallel", "2")
        return self.deployment

    def remove(self):
        if self.deployment:
            self.deployment.remove("--parallel", "2")
            self.deployment = None


@pytest.fixture(scope="session")
def installer(target):
    platform = Platform(target)
    yield platform
    platform.remove()


@pytest.fixture(scope="module")
def platform(installer):
    return installer.install()


def deployments(target):
    with ExitStack() as cleanup:

        def make(name, **options):
            deployment = Deployment(target, name, **options)
            cleanup.callback(target.kubectl, "delete", "ns", deployment.namespace, *IN_BACKGROUND)
            cleanup.callback(deployment.remove)
            return deployment

        yield make


@pytest.fixture
def team(target, platform):
    """Makes stacks that use the platform, and destroys them after the test."""
    yield from deployments(target)


@pytest.fixture(scope="class")
def lasting_team(target, platform):
    """As `team`, for all the tests of a class."""
    yield from deployments(target)


@pytest.fixture(scope="class")
def on_empty_cluster(target, installer):
    """Makes stacks that install the platform themselves."""
    installer.remove()
    empty_out(target)
    yield from deployments(target)
    empty_out(target)
