"""Earlier code stays in the stack for as long as a cluster may mount it."""

import pytest

import pulumi_ray
from tests.core.test_packing import tree
from tests.mocks import Declared, declare

SERVICE = {"serve_config": {"applications": [{"import_path": "a:app"}]}}
SCHEDULE = {"entrypoint": "true", "schedule": "@daily"}


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def declared(code, *live, settings=SERVICE, preview=False):
        tree(tmp_path, {"app/a.py": code or ""})
        component = pulumi_ray.RayJob if "schedule" in settings else pulumi_ray.RayService
        settings = settings | ({"working_dir": "app"} if code else {})
        result = Declared()
        for obj in live:
            result.cluster.add(obj)
        return declare(
            lambda: component("a", ray_version="2.61.0", **settings).namespace, (), preview, result
        )

    return declared


def made(kind, spec, **labels):
    metadata = {"name": "a-x7k2p", "namespace": "default", "labels": labels}
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def code_of(*releases):
    return {each.urn: each.inputs for release in releases for each in release.all("ConfigMap")}


@pytest.mark.parametrize("preview", [True, False])
def test_a_stuck_upgrade_keeps_the_code_that_is_served(release, preview):
    oldest, served, stuck = release("0"), release("1"), release("2")
    cluster = made("RayCluster", served.one("RayService").inputs["spec"]["rayClusterConfig"])
    live = [*map(in_clear, code_of(oldest, served, stuck).values()), stuck.one("RayService").inputs]
    assert code_of(release("2", *live, cluster, preview=preview)) == code_of(served, stuck)
    assert code_of(release("2", *live, preview=preview)) == code_of(stuck)  # once it has gone


def in_clear(config_map):
    return config_map | {"binaryData": config_map["binaryData"]["value"]}


@pytest.mark.parametrize("code", ["2", None])
def test_an_edit_that_is_not_waited_for_keeps_it(release, code):
    served, settings = release("1"), SERVICE | {"ready_timeout_minutes": 0}
    live = in_clear(served.one("ConfigMap").inputs), served.one("RayService").inputs
    assert code_of(release(code, *live, settings=settings)).items() >= code_of(served).items()


@pytest.mark.parametrize(("state", "is_kept"), [("Running", True), ("Complete", False)])
def test_a_scheduled_run_keeps_its_code_until_it_ends(release, state, is_kept):
    first, second = (release(code, settings=SCHEDULE) for code in "12")
    template = first.one("RayCronJob").inputs["spec"]["jobTemplate"]
    run = made("RayJob", template, **{"ray.io/cronjob-name": "a"})
    run["status"] = {"jobDeploymentStatus": state}
    live = in_clear(first.one("ConfigMap").inputs), second.one("RayCronJob").inputs, run
    assert code_of(release("2", *live, settings=SCHEDULE)) == code_of(second, *[first] * is_kept)
