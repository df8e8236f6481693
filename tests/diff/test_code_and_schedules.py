"""What `diff` says of code, schedules and suspension, from what the components declare."""

from functools import partial

import pytest

import pulumi_ray
from tests.core.test_packing import tree
from tests.diff.previews import comment
from tests.mocks import declare

JOB = {"entrypoint": "true", "working_dir": "app"}
SERVICE = {"serve_config": {"applications": [{"import_path": "a:app"}]}, "working_dir": "app"}


def declared(kind, settings):
    component = getattr(pulumi_ray, kind)
    return declare(lambda: component("a", ray_version="2.61.0", **settings).namespace).resources


@pytest.mark.parametrize(
    ("kind", "settings", "op", "words"),
    [
        ("RayJob", JOB, "replace", "**Runs again:** RayJob"),
        ("RayJob", JOB | {"schedule": "@daily"}, "update", "**Next run:** RayCronJob"),
        ("RayService", SERVICE, "update", "with no downtime"),
    ],
)
def test_it_names_the_changed_files(tmp_path, monkeypatch, kind, settings, op, words):
    monkeypatch.chdir(tree(tmp_path, {"app/a.py": "1", "app/same.py": ""}))
    before = declared(kind, settings)
    tree(tmp_path, {"app/a.py": "2", "app/new.py": ""})
    result = comment(before, declared(kind, settings), op, ["--fail-on", "replace"])
    (line,) = (line for line in result.out.splitlines() if line.startswith("- **"))
    assert words in line
    assert line.endswith("Changed files: `working_dir/a.py`, `working_dir/new.py`.")
    assert result.status == (kind == "RayService" or op == "replace")  # never for the ConfigMap


def test_a_new_schedule_is_a_replacement_and_no_run():
    before, after = (
        declared("RayJob", {"entrypoint": "true", "schedule": schedule})
        for schedule in ("@daily", "@hourly")
    )
    said = "**Replaced:** RayCronJob `default/a`. Its runs are deleted, and one in progress ends."
    assert f"{said} Cause: `schedule`" in comment(before, after, "replace").out


def test_suspending_and_resuming():
    running, suspended = (declared("RayCluster", {"suspended": flag}) for flag in (False, True))
    there, back = comment(running, suspended, "update"), comment(suspended, running, "update")
    assert "**Suspended:** RayCluster `default/a`" in there.out
    assert "1.5 → 0 CPUs" in there.out
    assert "**Resumed:** RayCluster `default/a`" in back.out


def test_an_edit_of_files_on_ec2_is_named_and_ends_nothing(tmp_path, monkeypatch):
    def cluster():
        settings = {"ray_version": "2.61.0", "files": {"/opt/app": "app"}}
        return declare(lambda: pulumi_ray.Ec2RayCluster("a", **settings).gcs_address).resources

    monkeypatch.chdir(tree(tmp_path, {"app/a.py": "1", "app/same.py": ""}))
    before = cluster()
    tree(tmp_path, {"app/a.py": "2"})
    result = comment(before, cluster(), "update")
    (line,) = (line for line in result.out.splitlines() if line.startswith("- **"))
    assert line.endswith("Running jobs continue. Changed files: `/opt/app/a.py`.")


def test_it_finds_the_cause_for_a_service_with_a_domain():
    domain = {"name": "a.example.com", "zone": "example.com"}
    settings = {"serve_config": SERVICE["serve_config"], "expose": "internal", "domain": domain}

    def program(**more):
        eks = pulumi_ray.EksCluster("eks", existing="prod")
        pulumi_ray.RayService("a", ray_version="2.61.0", eks=eks, **settings, **more)

    before, after = (declare(partial(program, image=image)).resources for image in ("a:1", "a:2"))
    assert "Cause: `image` (`a:1` → `a:2`)." in comment(before, after, "update").out
