"""A kind of workload has one row, and one that lacks it goes nowhere in silence."""

import importlib.util
import re
from dataclasses import replace

import pytest

from pulumi_ray.render.kubernetes.updates import replacing_paths
from pulumi_ray.upstream.kinds import JOB, KINDS
from tests.support import ROOT, example, imported, problems

PACKAGE = ROOT / "components" / "pulumi_ray"
STAGES = ["spec.kubernetes.workloads", "render.kubernetes.workloads"]
STAGES += ["convert.kubernetes.workloads", "resources.kubernetes.section"]


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_that_lacks_a_new_row_does_not_load(stage, monkeypatch):
    found = importlib.import_module(f"pulumi_ray.{stage}").__spec__
    monkeypatch.setitem(KINDS, "RayCronJob", replace(JOB, name="RayCronJob"))
    with pytest.raises(LookupError, match="differ in RayCronJob"):
        found.loader.exec_module(importlib.util.module_from_spec(found))


def test_a_kind_with_no_row_is_refused_and_gets_no_other_kinds_paths():
    found = problems(example({"kubernetes.jobs.nightly.manifest.kind": "RayCronJob"}))
    assert list(found) == ["kubernetes.jobs.nightly.manifest.kind"]
    with pytest.raises(KeyError, match="RayCronJob"):
        replacing_paths({"kind": "RayCronJob"})


def test_import_says_that_it_leaves_such_a_kind_out():
    queue = {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "Queue",
        "metadata": {"name": "a"},
    }
    cron = {"apiVersion": "ray.io/v1", "kind": "RayCronJob", "metadata": {"name": "nightly"}}
    assert "dropped: RayCronJob nightly" in imported(queue, cron).err


def test_only_the_table_spells_a_kinds_name():
    spelt = re.compile(f'"({"|".join(KINDS)})"')
    files = {each.name for each in PACKAGE.glob("*/**/*.py") if spelt.search(each.read_text())}
    assert files == {"kinds.py"}
