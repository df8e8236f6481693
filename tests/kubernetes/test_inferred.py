"""What pods get with no setting for it, and that this alone disturbs nothing that runs."""

import re
from functools import cache

import pytest
import yaml
from moto.utilities.utils import load_resource

from pulumi_ray.core.data import differences, dig, walk
from pulumi_ray.core.placeholders import Unknown, fill, unknowns
from pulumi_ray.core.problems import dotted
from pulumi_ray.eks.settings import KubernetesSpec
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import inferred, job_runs, rollout, updates
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.settings import MODELS
from pulumi_ray.settings.parse import parse
from pulumi_ray.upstream import gpus
from pulumi_ray.upstream.kinds import CLUSTER, JOB, KINDS, SERVICE
from tests.support import DATA, changed, settings_of

NEEDS = settings_of(DATA / "released/Pulumi.needs.yaml")
WRITABLE = {"fsGroup": 100, "fsGroupChangePolicy": "OnRootMismatch"}
GPU, RESULTS = "workers.gpu", "workers.gpu.volumes.results"
ANY_TYPE = {f"{GPU}.instance_types": []}


def settings(kind, edits=()):
    (own,) = NEEDS["kubernetes"][kind.section].values()
    return changed({"ray_version": "2.61.0", "tags": NEEDS["tags"]} | own, dict(edits))


def rendered(kind, edits=(), platform=None):
    spec, findings = parse(MODELS[kind], settings(kind, edits))
    assert not findings
    (name,) = NEEDS["kubernetes"][kind.section]
    return updates.as_deployed(workload_manifest(name, spec, platform or Platform()))


def workers(manifest):
    return dig(manifest, *KINDS[manifest["kind"]].cluster_path, "workerGroupSpecs", 0)


def from_input(name):
    environment = settings_of(DATA / f"inputs/stack-{name}.yaml")
    shared = {key: environment[key] for key in ("ray_version", "tags") if key in environment}
    section = environment["kubernetes"]
    ((kind, own),) = [
        (kind, *section[kind.section].values())
        for kind in (CLUSTER, JOB, SERVICE)
        if kind.section in section
    ]
    return workload_manifest("a", parse(MODELS[kind], shared | own)[0], Platform())


@cache
def released(kind):
    """As the API server has it, with the CRD's defaults."""
    manifests = yaml.load_all((DATA / "released/0.2.0.yaml").read_text(), yaml.CSafeLoader)
    live = updates.as_deployed(next(each for each in manifests if each["kind"] == kind.name))
    for _, value in list(walk(live)):
        if isinstance(value, dict) and "containerPort" in value:
            value["protocol"] = "TCP"
    workers(live).setdefault("replicas", 0)
    return live | {"status": {"jobStatus": "SUCCEEDED"} if kind is JOB else {}}


def test_only_the_pods_that_mount_a_disk_get_an_fs_group():
    manifest = from_input("volume-not-writable")
    assert WRITABLE.items() <= workers(manifest)["template"]["spec"]["securityContext"].items()
    assert "fsGroup" not in str(manifest["spec"]["headGroupSpec"])


@pytest.mark.parametrize(
    ("edits", "group"),
    [
        ({}, 100),
        ({"restricted": False}, 100),
        ({f"{RESULTS}.read_only": True}, None),
        ({f"{RESULTS}.source": {"persistentVolumeClaim": None, "emptyDir": {}}}, None),
        ({"pod_template.spec.securityContext.fsGroup": 7}, 7),
        ({"pod_template.spec.securityContext.fsGroup": None}, None),
    ],
    ids=str,
)
def test_the_fs_group_follows_the_mounts_and_yields_to_an_override(edits, group):
    assert (
        dig(workers(rendered(CLUSTER, edits)), "template", "spec", "securityContext", "fsGroup")
        == group
    )


@pytest.mark.slow
def test_rays_autoscaler_reads_the_model_of_a_group_at_zero():
    config = pytest.importorskip("ray.autoscaler._private.kuberay.autoscaling_config")
    group = workers(from_input("accelerator-type-from-zero"))
    node_type = config._node_type_from_group_spec(group, is_head=False)
    assert node_type["resources"]["accelerator_type:A10G"] == 1
    assert node_type["labels"] == {"ray.io/accelerator-type": "A10G"}


def selecting(label, value):
    return ANY_TYPE | {"node_selector": {label: value}}


@pytest.mark.parametrize(
    ("edits", "models"),
    [
        ({f"{GPU}.instance_types": ["g6.xlarge", "gr6.4xlarge"]}, ["L4"]),
        ({f"{GPU}.instance_types": ["g5.xlarge", "g6.xlarge"]}, []),
        ({f"{GPU}.instance_types": ["g5.xlarge", "g99.xlarge"]}, []),
        (selecting("cloud.google.com/gke-accelerator", "nvidia-tesla-t4"), ["T4"]),
        (selecting("nvidia.com/gpu.product", "NVIDIA-A100-SXM4-40GB"), ["A100"]),
        (selecting("eks.amazonaws.com/instance-family", "g6e"), ["L40S"]),
        (selecting("node.kubernetes.io/instance-type", "Standard_NC24ads_A100_v4"), ["A100"]),
        (ANY_TYPE, []),
        (ANY_TYPE | {f"{GPU}.accelerator_type": "A100-80G"}, ["A100-80G"]),
        ({f"{GPU}.resources": {"accelerator_type:own": 1}}, ["own"]),
        ({f"{GPU}.gpu": 0}, []),
    ],
    ids=str,
)
def test_a_group_offers_a_model_only_if_each_of_its_nodes_has_it(edits, models):
    flag = workers(rendered(CLUSTER, edits))["rayStartParams"]["resources"]
    assert re.findall(r'"accelerator_type:(.*?)"', flag) == models
    assert '"slots": 2' in flag


def test_a_node_pool_tells_the_model_of_its_own_groups():
    family = {"key": "eks.amazonaws.com/instance-family", "operator": "In", "values": ["g6"]}
    eks = changed({}, {"node_pools.gpu.manifest.spec.template.spec.requirements": [family]})
    platform = parse(KubernetesSpec, {"eks": eks})[0].platform
    assert "accelerator_type:L4" in str(rendered(CLUSTER, ANY_TYPE, platform))
    on_spot = rendered(CLUSTER, ANY_TYPE | {f"{GPU}.spot": True}, platform)
    assert "accelerator_type" not in str(on_spot)


@pytest.mark.parametrize(
    ("model", "gpu", "words"),
    [("L4", 1, "may have A10G"), ("nvidia-a10g", 1, "this model A10G"), ("A10G", 0, "no GPU")],
)
def test_a_model_that_the_pods_would_not_offer_is_reported(model, gpu, words):
    edits = {f"{GPU}.accelerator_type": model, f"{GPU}.gpu": gpu}
    (finding,) = parse(MODELS[CLUSTER], settings(CLUSTER, edits))[1]
    assert (finding.rule, words in finding.message) == ("accelerator-type-mismatch", True)


@pytest.mark.slow
def test_the_table_of_models_agrees_with_ec2():
    types = load_resource("ec2/resources/instance_types.json")
    models = {name: dig(each, "GpuInfo", "Gpus", 0, "Name") or "" for name, each in types.items()}
    assert gpus.named_in(models["g7e.2xlarge"]) == "RTX-PRO-6000"
    for name, model in models.items():
        assert gpus.of_instance_type(name) == gpus.named_in(model), name


def test_tags_label_the_head_the_workers_and_the_submitter():
    templates = [
        value["metadata"]["labels"]
        for path, value in walk(from_input("k8s-tags-miss-pods"))
        if path[-1:] in (("template",), ("submitterPodTemplate",))
    ]
    assert [labels["team"] for labels in templates] == ["vision"] * 3


def test_no_tag_changes_a_label_that_a_service_or_a_scheduler_goes_by():
    tags = {"app.kubernetes.io/name": "a", "kueue.x-k8s.io/queue-name": "b", "owner": "c"}
    group = workers(rendered(SERVICE, {"tags": tags, "pod_labels.owner": "d"}))
    assert group["template"]["metadata"]["labels"] == {
        "pulumi-ray/workload": "service.c",
        "team": "vision",
        "owner": "d",
    }


@pytest.mark.parametrize("kind", [CLUSTER, JOB], ids=str)
def test_a_released_cluster_or_job_gains_it_in_place(kind):
    live, new = released(kind), rendered(kind)
    assert inferred.by_group(updates.adapt_to_live(new, live))["gpu"] == inferred.Inferred(
        {"team": "vision"}, fs_group=True, accelerator_type="A10G"
    )
    assert updates.replacing_differences(new, live) == []


def test_a_released_job_is_the_same_run():
    assert job_runs.digests(rendered(JOB)) == job_runs.digests(released(JOB))


def replaces(edits):
    """Whether Pulumi would find an edited property under a path that replaces the cluster."""
    before, new = rendered(CLUSTER), rendered(CLUSTER, edits)
    paths = updates.sparing_inferred(updates.replacing_paths(new), new, released(CLUSTER))
    spelt = (
        re.escape(re.sub(r'\["(.*?)"\]', r".\1", path)).replace(r"\*", r"\d+") for path in paths
    )
    pattern = re.compile(f"({'|'.join(spelt)})($|[.[])")
    edited = differences(inferred.without(before), new)
    return any(pattern.match(dotted(path)) for path in edited)


@pytest.mark.parametrize(
    ("edits", "is_replaced"),
    [
        ({}, False),
        ({"tags.team": "other", f"{GPU}.max": 3}, False),
        ({"env.NEW": "1"}, True),
        ({f"{GPU}.resources.slots": 3}, True),
        ({f"{GPU}.instance_types": []}, True),
        ({"head.pod_labels.a": "b"}, True),
        ({"pod_template.spec.securityContext.runAsUser": None}, True),
        ({GPU: None}, True),
    ],
    ids=str,
)
def test_an_edit_that_comes_with_it_still_replaces_the_cluster(edits, is_replaced):
    assert replaces(edits) == is_replaced


def applied(live, edits=()):
    return updates.adapt_to_live(rendered(SERVICE, edits), live)


def test_a_released_service_keeps_its_cluster_until_an_edit_moves_it_anyway():
    live = released(SERVICE)
    assert not updates.edits_cluster(kept := applied(live), live)
    assert not any(map(any, inferred.by_group(kept).values()))
    assert "9000" not in kept["spec"]["serveConfigV2"]
    for edits in (
        {"env.NEW": "1"},
        {"ports.serve_grpc": 9000},
        {f"{GPU}.accelerator_type": "A10G"},
    ):
        assert applied(live, edits) == rendered(SERVICE, edits)
    grown = inferred.by_group(applied(live, {"workers.more": {}}))
    assert (any(grown["gpu"]), grown["more"].grpc_port) == (False, 9000)


@pytest.mark.parametrize(
    ("before", "after", "moves"),
    [
        ({}, {"tags.team": "other"}, False),
        ({"tags.old": "1"}, {"tags.new": "1"}, False),
        ({}, {"serve_config.grpc_options.port": 9001}, True),
        ({}, {"serve_config.grpc_options": None}, True),
        ({"serve_config.grpc_options": None}, {}, True),
        ({f"{RESULTS}.read_only": True}, {}, True),
    ],
    ids=str,
)
def test_a_service_moves_for_what_it_needs_and_not_for_a_tag(before, after, moves):
    live = rendered(SERVICE, before)
    new = applied(live, after)
    assert updates.upgrades_service(live, new) == moves
    assert new == applied(new, after)
    assert (new == rendered(SERVICE, after)) == moves


def test_a_cluster_whose_pods_kuberay_would_recreate_waits_too():
    edits = {"manifest.spec.upgradeStrategy.type": "Recreate"}
    live = inferred.without(new := rendered(CLUSTER, edits))
    assert updates.adapt_to_live(new, live) == live != new


def test_an_output_moves_a_released_service_only_if_its_value_is_new():
    live, image = released(SERVICE), Unknown("image")
    deferred = rendered(SERVICE, {"head.image": image})
    for value, moves in (("rayproject/ray:2.61.0-py312", False), ("own/ray:1", True)):
        resolved = fill(deferred, dict.fromkeys(unknowns(deferred), value))
        assert (updates.adapt_to_live(deferred, live, resolved) == deferred) == moves
    assert updates.adapt_to_live(deferred, live) != deferred  # a preview that does not know it


def test_a_warning_says_what_the_pods_of_a_service_still_lack():
    (warning,) = rollout._inferred_deferred(rendered(SERVICE), released(SERVICE))
    assert all(word in warning.message for word in ("tags", "fsGroup", "A10G", "9000"))
    assert not list(rollout._inferred_deferred(rendered(CLUSTER), released(CLUSTER)))
