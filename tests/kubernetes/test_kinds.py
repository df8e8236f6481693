"""A kind of workload has one row, and one that lacks it goes nowhere in silence."""

import importlib.util
import re
from dataclasses import replace

import pytest

from pulumi_ray.kubernetes.workloads.updates import replacing_paths
from pulumi_ray.upstream.kinds import JOB, KINDS
from tests.support import ROOT, example, imported, problems

PACKAGE = ROOT / "components" / "pulumi_ray"
STAGES = ["kubernetes.workloads.settings", "kubernetes.workloads.manifest"]
STAGES += ["importer.kubernetes.workloads", "kubernetes.section"]


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_that_lacks_a_new_row_does_not_load(stage, monkeypatch):
    found = importlib.import_module(f"pulumi_ray.{stage}").__spec__
    monkeypatch.setitem(KINDS, "RayNew", replace(JOB, name="RayNew"))
    with pytest.raises(LookupError, match="differ in RayNew"):
        found.loader.exec_module(importlib.util.module_from_spec(found))


@pytest.mark.parametrize("kind", ["RayNew", "RayCronJob"])
def test_an_override_cannot_make_a_job_an_unknown_or_a_scheduled_kind(kind):
    found = problems(example({"kubernetes.jobs.nightly.manifest.kind": kind}))
    assert list(found) == ["kubernetes.jobs.nightly.manifest.kind"]


def test_a_kind_with_no_row_gets_no_other_kinds_paths():
    with pytest.raises(KeyError, match="RayNew"):
        replacing_paths({"kind": "RayNew"})


def test_import_says_that_it_leaves_such_a_kind_out():
    queue = {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "Queue",
        "metadata": {"name": "a"},
    }
    new = {"apiVersion": "ray.io/v1", "kind": "RayNew", "metadata": {"name": "nightly"}}
    assert "dropped: RayNew nightly" in imported(queue, new).err


def test_only_the_table_spells_a_kinds_name():
    spelt = re.compile(f'"({"|".join(KINDS)})"')
    files = {each.name for each in PACKAGE.glob("*/**/*.py") if spelt.search(each.read_text())}
    assert files == {"kinds.py"}
