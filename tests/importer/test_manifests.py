import shlex

import pytest
import yaml

from pulumi_ray.core.data import dig, merge
from pulumi_ray.core.quantity import amount
from tests.support import container, documents, imported, piped

IMAGE = "rayproject/ray:2.55.1"


def pods(**more):
    limits = {"cpu": 2, "memory": "4Gi"}
    ray = {"name": "ray-node", "image": IMAGE, "resources": {"limits": limits}, **more}
    return {"rayStartParams": {}, "template": {"spec": {"containers": [ray]}}}


def cluster(head=None, worker=None, **spec):
    group = {"groupName": "cpu", "replicas": 2, **(worker or pods())}
    body = {"headGroupSpec": head or pods(), "workerGroupSpecs": [group], **spec}
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": "a"},
        "spec": body,
    }


def job(**spec):
    body = {"entrypoint": "true", "rayClusterSpec": cluster()["spec"], **spec}
    return cluster() | {"kind": "RayJob", "spec": body}


def queue(name, **spec):
    metadata = {"name": name}
    return {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "Queue",
        "metadata": metadata,
        "spec": spec,
    }


def started(**parameters):
    return pods() | {"rayStartParams": {k.replace("_", "-"): v for k, v in parameters.items()}}


def imported_and_rendered(manifest):
    """The manifest as it is rendered after an import that succeeds."""
    result = imported(manifest)
    assert result.status == 0, result.err
    return documents(result.settings)[f"kubernetes/{manifest['kind'].lower()}-a.yaml"]


def cluster_spec(manifest):
    spec = manifest["spec"]
    return spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec


@pytest.mark.slow
def test_upstreams_samples_keep_their_images_resources_counts_and_parameters(upstream):
    def amounts(pod):
        sizes = container(pod).get("resources", {})
        limits, requests = (
            {key: amount(size) for key, size in sizes.get(kind, {}).items()}
            for kind in ("limits", "requests")
        )
        return limits, limits | requests  # as Kubernetes fills them in

    def words(pod):
        return {flag: shlex.split(text) for flag, text in pod.get("rayStartParams", {}).items()}

    samples = sorted(upstream.glob("kuberay-1.7.0/samples/*.yaml"))
    assert len(samples) > 20
    overridden = 0
    for sample in samples:
        result = imported(sample.read_text())
        overridden += "pod_template" in result.out
        is_open = sample.stem.endswith((".separate-ingress", ".custom-serve-service"))
        assert (result.status, "allow_public" in result.err) == (is_open, is_open), sample.name
        accepted = {"allow_public": ["gcs", "dashboard", "client", "serve"]} if is_open else {}
        rendered = documents(result.settings | accepted)
        for old in yaml.safe_load_all(sample.read_text()):
            if not old or not old["kind"].startswith("Ray"):
                continue
            new = rendered[f"kubernetes/{old['kind'].lower()}-{old['metadata']['name']}.yaml"]
            old, new = cluster_spec(old), cluster_spec(new)
            groups = (
                [each["headGroupSpec"], *(each.get("workerGroupSpecs") or [])]
                for each in (old, new)
            )
            for was, now in zip(*groups, strict=True):
                assert container(now)["image"] == container(was)["image"]
                assert amounts(now) == amounts(was), sample.name
                assert words(now).items() >= words(was).items()
                now.setdefault("replicas", now.get("minReplicas"))
                for key in was.keys() & {"replicas", "minReplicas", "maxReplicas", "numOfHosts"}:
                    assert now[key] == was[key], (sample.name, key)
    assert overridden < len(samples) / 3


def test_requests_storage_labels_and_annotations_need_no_override():
    sizes = {
        "limits": {"cpu": 2, "memory": "8Gi", "ephemeral-storage": "20Gi"},
        "requests": {"cpu": "500m", "ephemeral-storage": "10Gi"},
    }
    metadata = {"labels": {"app": "a"}, "annotations": {"example.com/b": "c"}}
    head = merge(pods(resources=sizes), {"template": {"metadata": metadata}})
    result = imported(cluster(head))
    assert "pod_template" not in result.out
    assert result.settings["kubernetes"]["clusters"]["a"]["head"] == {
        "cpu": 2,
        "memory": "8Gi",
        "ephemeral_storage": "20Gi",
        "requests": {"cpu": "500m", "ephemeral_storage": "10Gi"},
        "pod_labels": metadata["labels"],
        "pod_annotations": metadata["annotations"],
    }


@pytest.mark.parametrize(("kind", "name"), [("ClusterIP", "serve-grpc"), ("LoadBalancer", "grpc")])
def test_a_grpc_port_joins_the_service_unless_that_would_open_it_to_the_outside(kind, name):
    config = {
        "grpc_options": {"port": 9123, "grpc_servicer_functions": ["a_pb2_grpc.add"]},
        "applications": [{"name": "a", "import_path": "a:b"}],
    }
    head = pods(ports=[{"name": "grpc", "containerPort": 9123}])
    body = {"serveConfigV2": yaml.safe_dump(config), "rayClusterConfig": cluster(head)["spec"]}
    if kind == "LoadBalancer":
        body["serveService"] = {"spec": {"type": kind, "loadBalancerSourceRanges": ["10.0.0.0/8"]}}
    now = imported_and_rendered(cluster() | {"kind": "RayService", "spec": body})
    ports = container(cluster_spec(now)["headGroupSpec"])["ports"]
    assert [port["name"] for port in ports if port["containerPort"] == 9123] == [name]
    assert yaml.safe_load(now["spec"]["serveConfigV2"])["grpc_options"] == config["grpc_options"]


def test_what_the_pods_gain_is_noted():
    worker = pods(volumeMounts=[{"name": "data", "mountPath": "/data"}])
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    worker["template"]["spec"]["volumes"] = [claim]
    assert "The pods now get the fsGroup" in imported(cluster(worker=worker)).err


def test_ports_in_flags_become_the_port_model():
    settings = imported(
        cluster(started(port="7000", metrics_export_port="9090"), started(min_worker_port="15000"))
    ).settings
    assert settings["ports"] == {"gcs": 7000, "metrics": 9090}
    assert settings["kubernetes"]["clusters"]["a"]["workers"]["cpu"]["ports"] == {
        "metrics": 8080,
        "worker_range": {"first": 15000, "last": 19999},
    }


def test_a_pinned_port_keeps_clear_of_the_ports_that_are_in_use():
    head = started(dashboard_port="8077")
    sidecar = {"name": "logs", "image": "example/logs", "ports": [{"containerPort": 8078}]}
    head["template"]["spec"]["containers"].append(sidecar)
    flags = imported_and_rendered(cluster(head))["spec"]["headGroupSpec"]["rayStartParams"]
    ports = [value for flag, value in flags.items() if flag.endswith("port")]
    assert flags["dashboard-port"] == "8077"
    assert len({*ports, "8078"}) == len(ports) + 1


def test_what_has_no_field_arrives_through_the_overrides():
    env = [
        {"name": "B", "value": "1"},
        {"name": "A", "value": "$(B)"},
        {"name": "a.b", "value": "c"},
    ]
    head = pods(env=env, ports=[{"containerPort": 9999}], workingDir="/app")
    head["rayStartParams"] = {"node-ip-address": "$POD_IP"}
    now = imported_and_rendered(cluster(head, headServiceAnnotations={"a": "b"}))["spec"]
    ray = container(now["headGroupSpec"])
    assert [each for each in ray["env"] if each in env] == env
    assert {"containerPort": 9999, "name": "9999-port"} in ray["ports"]
    assert {"containerPort": 6379, "name": "gcs-server"} in ray["ports"]
    assert (ray["workingDir"], now["headServiceAnnotations"]) == ("/app", {"a": "b"})
    assert now["headGroupSpec"]["rayStartParams"]["node-ip-address"] == "$POD_IP"
    assert "securityContext" not in ray


@pytest.mark.parametrize("written", ['{"a": 1}', '''"{\\"a\\": 1}"''', """'{"a":1}'"""])
def test_custom_resources_arrive_however_they_were_quoted(written):
    flags = imported_and_rendered(cluster(started(resources=written)))["spec"]["headGroupSpec"][
        "rayStartParams"
    ]
    assert shlex.split(flags["resources"]) == ['{"a": 1}']


@pytest.mark.parametrize("paths", [["/dev/shm"], ["/dev/shm/", "/scratch"]])
def test_the_object_store_fits_the_pods_own_shared_memory(paths):
    head = pods(volumeMounts=[{"name": "shm", "mountPath": path} for path in paths])
    volume = {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "500M"}}
    head["template"]["spec"]["volumes"] = [volume]
    flags = imported_and_rendered(cluster(head))["spec"]["headGroupSpec"]["rayStartParams"]
    assert flags["object-store-memory"] == "475000000"


@pytest.mark.parametrize("command", ["import", "check"])
def test_helm_values_get_a_hint(command):
    result = piped(command, {"head": {"enableInTreeAutoscaling": True}, "worker": {"replicas": 1}})
    assert result.status == 2
    assert "`helm template`" in result.out + result.err


def test_the_version_of_python_is_that_of_the_image():
    tagged = pods(image=f"{IMAGE}-py311")
    assert imported(cluster(tagged, tagged)).settings["python_version"] == "3.11"
    assert imported(cluster(tagged, pods(image=f"{IMAGE}-py312"))).status == 1


def test_a_probe_of_ones_own_stays_unless_it_is_faulty():
    tcp, script = {"tcpSocket": {"port": 52365}}, {"exec": {"command": ["true"]}}
    ray = container(
        imported_and_rendered(cluster(pods(livenessProbe=tcp, readinessProbe=script)))["spec"][
            "headGroupSpec"
        ]
    )
    assert ray["livenessProbe"].keys() & {"tcpSocket", "httpGet"} == {"tcpSocket"}
    assert ray["readinessProbe"].keys() & {"exec", "httpGet"} == {"httpGet"}


def test_references_follow_the_ray_container_to_its_new_name():
    source = {"containerName": "ray-node", "resource": "limits.cpu"}
    size = {"name": "N", "valueFrom": {"resourceFieldRef": source}}
    marked = {"template": {"metadata": {"annotations": {"example.com/x.ray-node": "1"}}}}
    head = imported_and_rendered(cluster(merge(pods(env=[size]), marked)))["spec"]["headGroupSpec"]
    assert head["template"]["metadata"]["annotations"]["example.com/x.ray"] == "1"
    assert container(head)["env"][-1]["valueFrom"]["resourceFieldRef"]["containerName"] == "ray"


def test_a_job_keeps_its_own_submitter_and_the_cluster_that_it_selects():
    own = {"spec": {"containers": [{"name": "mine", "image": IMAGE}], "restartPolicy": "Never"}}
    assert (
        imported_and_rendered(job(submitterPodTemplate=own))["spec"]["submitterPodTemplate"] == own
    )
    selecting = imported_and_rendered(
        job(rayClusterSpec=None, clusterSelector={"ray.io/cluster": "b"})
    )["spec"]
    assert not selecting.keys() & {"rayClusterSpec", "submitterPodTemplate"}
    assert selecting["clusterSelector"] == {"ray.io/cluster": "b"}


def test_queues_imply_volcanos_policy():
    labelled = merge(cluster(), {"metadata": {"labels": {"volcano.sh/queue-name": "b"}}})
    child = queue("b", parent="ml", weight=1, deserved={"nvidia.com/gpu": "2", "pods": 9})
    result = imported(child, labelled)
    kubernetes = result.settings["kubernetes"]
    assert kubernetes["volcano"] == {"policy": "capacity"}
    assert kubernetes["queues"] == {
        "b": {"parent": "ml", "deserved": {"gpu": 2, "other": {"pods": 9}}},
        "ml": {"existing": True},
    }
    assert "dropped: spec.weight" in result.err


def test_quoted_numbers_and_booleans_are_read_and_reported():
    def scaling(true, one, three):
        worker = pods() | {"replicas": one, "minReplicas": one, "maxReplicas": three}
        return imported(cluster(worker=worker, enableInTreeAutoscaling=true))

    quoted = scaling("true", "1", "3")
    assert quoted.status == 1
    assert quoted.settings["kubernetes"] == scaling(True, 1, 3).settings["kubernetes"]
    assert "error: spec.workerGroupSpecs[0].minReplicas" in quoted.err


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"status": {"state": "ready"}}, "dropped: status"),
        ({"metadata": {"uid": "1"}}, "dropped: metadata.uid"),
        ({"apiVersion": "ray.io/v1alpha1"}, "changed: apiVersion"),
        ({"metadata": {"name": None, "generateName": "a-"}}, "changed: metadata.name"),
        ({"spec": {"enableInTreeAutoscaling": True}}, "dropped: spec.workerGroupSpecs[0].replicas"),
        ({"spec": {"headGroupSpec": started(worker_port_list="20000,20009")}}, "is now pinned"),
    ],
)
def test_nothing_is_lost_silently(change, said):
    result = imported(merge(cluster(), change), {"kind": "Secret", "data": {"key": "hunter2"}})
    assert result.status == 0
    assert said in result.err
    assert "dropped: Secret is not a Ray workload" in result.err
    assert "hunter2" not in result.out + result.err
    assert "manifest" not in dig(result.settings, "kubernetes", "clusters", "a") or "spec" in change


def test_two_workloads_of_one_name_both_arrive():
    result = imported(*(merge(cluster(), {"metadata": {"namespace": each}}) for each in "xy"))
    clusters = result.settings["kubernetes"]["clusters"]
    assert {name: each["namespace"] for name, each in clusters.items()} == {"a": "x", "a-2": "y"}
    assert result.settings["kubernetes"]["create_namespaces"] is False


def test_a_service_keeps_the_rest_of_its_heads_service():
    named = {"headService": {"metadata": {"name": "b", "labels": {"c": "d"}}}}
    body = {
        "serveConfigV2": "applications: [{name: a, import_path: 'a:b'}]",
        "rayClusterConfig": cluster(pods() | named, upgradeStrategy={"type": "Recreate"})["spec"],
    }
    now = cluster_spec(imported_and_rendered(cluster() | {"kind": "RayService", "spec": body}))
    assert now["headGroupSpec"]["headService"] == {"metadata": {"labels": {"c": "d"}}}
    assert "upgradeStrategy" not in now
    own = imported_and_rendered(cluster(pods() | named))["spec"]["headGroupSpec"]["headService"]
    assert own == named["headService"]


def test_a_restart_policy_becomes_the_one_that_kuberay_takes():
    restarting = merge(pods(), {"template": {"spec": {"restartPolicy": "Always"}}})
    sidecar = job(submissionMode="SidecarMode", rayClusterSpec=cluster(restarting)["spec"])
    head = cluster_spec(imported_and_rendered(sidecar))["headGroupSpec"]
    assert head["template"]["spec"]["restartPolicy"] == "Never"


def test_a_workload_is_linked_to_the_dropped_objects_that_it_needs():
    maps = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} for name in "ab"]
    result = imported(cluster(pods(envFrom=[{"configMapRef": {"name": "b"}}])), *maps)
    assert result.status == 0
    assert "configMapRef.name: The pod needs ConfigMap b" in result.err
    assert "needs ConfigMap a" not in result.err
