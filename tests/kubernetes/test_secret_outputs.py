"""A secret Output reaches a pod through a Secret, and is refused wherever it would be readable."""

import json

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.core.data import dig, merge
from pulumi_ray.kubernetes.workloads.secret_outputs import VERSION_LABEL
from pulumi_ray.runtime.reporting import RefusedError
from pulumi_ray.upstream.kinds import KINDS
from tests.mocks import Declared, declare, unknown
from tests.support import changed, container

SECRET = "postgres://me:hunter2@db/$(A)"
APPLICATIONS = {"applications": [{"import_path": "main:app"}]}
NETWORK = {"existing": {"subnet_ids": ["subnet-01"]}}
RAY = {"ray_version": "2.61.0"}


def cluster(**settings):
    return pulumi_ray.RayCluster("w", **RAY, **settings)


def job(**settings):
    return pulumi_ray.RayJob("w", **RAY, **{"entrypoint": "true", **settings})


def schedule(**settings):
    return job(schedule="0 3 * * *", operator={"scheduled_jobs": True}, **settings)


def service(**settings):
    return pulumi_ray.RayService("w", **RAY, **{"serve_config": APPLICATIONS, **settings})


def environment(env, **settings):
    existing = {"existing": True}
    kubernetes = {"clusters": {"w": settings}, "operator": existing, "volcano": existing}
    return pulumi_ray.RayEnvironment("e", **RAY, env=env, kubernetes=kubernetes)


def ec2(**settings):
    return pulumi_ray.Ec2RayCluster("w", **RAY, network=NETWORK, **settings)


def secret(value=SECRET):
    return pulumi.Output.secret(value)


def workload(declared):
    (found,) = (resource for kind in KINDS for resource in declared.all(kind))
    return found


def groups(declared):
    made = workload(declared)
    spec = dig(made.inputs, *KINDS[made.kind].cluster_path)
    workers = {group["groupName"]: group for group in spec.get("workerGroupSpecs", ())}
    return {"head": spec["headGroupSpec"], **workers}


def delivered(declared, group, name):
    """The value that the kubelet would find for a variable that refers to a Secret."""
    (variable,) = (item for item in container(group)["env"] if item["name"] == name)
    assert variable.keys() == {"name", "valueFrom"}
    reference = variable["valueFrom"]["secretKeyRef"]
    secrets = {made.inputs["metadata"]["name"]: made for made in declared.all("Secret")}
    source = secrets[reference["name"]]
    assert source.inputs["metadata"]["namespace"] == "team"
    assert source.urn in workload(declared).options["dependencies"]
    return source.inputs["stringData"]["value"][reference["key"]]  # "value" of a Pulumi secret


def outside_secrets(declared):
    return json.dumps([made.inputs for made in declared.resources if made.kind != "Secret"])


@pytest.mark.parametrize("component", [cluster, job, schedule, service, environment])
def test_a_secret_in_env_reaches_each_pod_through_a_secret_alone(component):
    def program():
        workers = {"a": {}, "b": {"env": {"KEY": secret("hunter3"), "key": secret(4)}}}
        return component(env={"KEY": secret()}, namespace="team", workers=workers).urn

    declared = declare(program)
    pods = groups(declared)
    values = {name: delivered(declared, group, "KEY") for name, group in pods.items()}
    assert values == {"head": SECRET, "a": SECRET, "b": "hunter3"}
    assert delivered(declared, pods["b"], "key") == "4"
    assert len(declared.all("Secret")) == 3
    assert "hunter" not in outside_secrets(declared)
    assert not declared.warnings


def test_an_output_that_is_no_secret_stays_a_plain_variable():
    def deployed(wrap):
        return declare(lambda: cluster(env={"A": wrap("$(B)")}, workers={"a": {}}).urn).custom

    assert deployed(pulumi.Output.from_input) == deployed(str)


@pytest.mark.parametrize("value", [secret, lambda: secret(unknown()), unknown])
def test_the_preview_shows_the_secret_of_a_value_that_is_or_may_be_secret(value):
    declared = declare(lambda: cluster(env={"KEY": value()}).urn, preview=True)
    assert declared.one("Secret").name.startswith("w-env-key-")


def with_uid(uid):
    """Stands for the API server, which gives each new Secret a uid."""

    def add(args):
        if args.type_.endswith(":Secret"):
            props = merge(args.props, {"metadata": {"uid": uid}})
            return pulumi.ResourceTransformationResult(props, args.opts)
        return None

    return pulumi.ResourceOptions(transformations=[add])


@pytest.mark.parametrize(
    ("component", "restarts"), [(cluster, True), (service, True), (job, False), (schedule, False)]
)
@pytest.mark.parametrize("labels", [dict, lambda: pulumi.Output.from_input({"a": "b"})])
def test_a_new_secret_restarts_lasting_pods_and_runs_no_job_again(component, restarts, labels):
    def manifest(uid):
        def program():
            template = {"metadata": {"labels": labels()}}
            return component(env={"KEY": secret()}, pod_template=template, opts=with_uid(uid)).urn

        return workload(declare(program)).inputs

    first = manifest("first")
    assert manifest("first") == first
    assert (manifest("second") != first) == restarts
    assert (VERSION_LABEL in json.dumps(first)) == restarts


def test_a_new_group_with_a_secret_of_its_own_changes_no_other():
    def deployed(workers):
        settings = lambda: {"env": {"KEY": secret()}, "workers": workers(), "opts": with_uid("a")}  # noqa: E731
        return declare(lambda: cluster(**settings()).urn)

    before = deployed(lambda: {"a": {}})
    after = deployed(lambda: {"a": {}, "b": {"env": {"OTHER": secret("b")}}})
    assert groups(before).items() <= groups(after).items()
    assert before.one("Secret").inputs in [made.inputs for made in after.all("Secret")]


def volcano(**settings):
    return pulumi_ray.Volcano("v", **settings)


def network(**settings):
    return pulumi_ray.RayNetwork("n", **settings)


def eks(**settings):
    return pulumi_ray.EksCluster("k", version="1.34", api_access=["203.0.113.0/24"], **settings)


IN_THE_CLEAR = [
    (cluster, "image"),
    (cluster, "start_params.redis-password"),
    (cluster, "tags.a"),
    (cluster, "pod_template.metadata.annotations.a"),
    (cluster, "manifest.metadata.annotations.context"),
    (job, "entrypoint"),
    (job, "runtime_env.env_vars.KEY"),
    (volcano, "values.custom.repository"),
    (ec2, "env.KEY"),
    (ec2, "tags.a"),
    (ec2, "head.node_config.KeyName"),
    (network, "tags.a"),
    (eks, "tags.a"),
]


@pytest.mark.parametrize(("component", "path"), IN_THE_CLEAR)
@pytest.mark.parametrize("is_known", [True, False], ids=["known", "unknown"])
def test_anywhere_else_the_preview_refuses_it_and_no_resource_gets_it(component, path, is_known):
    def program():
        component(**changed({}, {path: secret("hunter2" if is_known else unknown())}))

    declared = Declared()
    with pytest.raises(RefusedError, match=f"{path}: The value is a secret Output") as refusal:
        declare(program, preview=True, declared=declared)
    assert "secret_env" in str(refusal.value)
    assert "hunter" not in str(refusal.value) + outside_secrets(declared)


def test_a_secret_that_no_variable_can_hold_is_refused_and_not_quoted():
    with pytest.raises(
        RefusedError, match=r"env\.KEY: The value is a secret Output, with a value"
    ) as refusal:
        declare(lambda: cluster(env={"KEY": secret("hunter\0")}).urn)
    assert "hunter" not in str(refusal.value)


def test_what_only_a_provider_gets_may_be_secret():
    def program():
        connection = {"kubeconfig": secret({"current-context": "a"}), "context": secret("a")}
        return volcano(repository=secret("https://me:hunter2@charts.invalid"), **connection).urn

    declared = declare(program)
    (chart,) = (made for made in declared.resources if made.kind == "Chart")
    assert "hunter2" in chart.inputs["repositoryOpts"]["repo"]["value"]


def test_a_secret_stays_while_a_services_old_cluster_refers_to_it():
    def deployed(names, declared=None):
        own = {"OWN": {"secret": "theirs", "key": "a"}}

        def program():
            return service(env={name: secret() for name in names}, secret_env=own).urn

        return declare(program, declared=declared)

    first = deployed(["OLD", "KEPT"])
    serving = workload(first).inputs
    upgraded = workload(deployed(["KEPT"])).inputs
    old_cluster = {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": "w-old", "namespace": "default"},
        "spec": serving["spec"]["rayClusterConfig"],
    }
    for live, count in (([serving], 2), ([upgraded, old_cluster], 2), ([upgraded], 1)):
        declared = Declared()
        for obj in live:
            declared.cluster.add(obj)
        secrets = deployed(["KEPT"], declared).all("Secret")
        assert len(secrets) == count
        assert {made.urn for made in secrets} <= {made.urn for made in first.all("Secret")}
        for made in secrets:
            assert ("stringData" in made.options.get("ignoreChanges", ())) == ("old" in made.name)
