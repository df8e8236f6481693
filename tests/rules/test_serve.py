"""Serve's config and `runtime_env` in a stack, and what their findings must keep to themselves."""

import copy

import pytest

from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import Unknown
from pulumi_ray.core.problems import dotted
from tests.rules.command import check
from tests.rules.rows.serve import running, serving
from tests.rules.support import silent
from tests.support import DATA, problems

ENV = {"working_dir": "s3://code/a.zip", "pip": ["numpy"], "env_vars": {"HF_TOKEN": "/a/file"}}
PRICER = {
    "name": "Pricer",
    "num_replicas": "auto",
    "autoscaling_config": {"min_replicas": 2, "max_replicas": 3},
    "ray_actor_options": {"num_cpus": 0.25, "accelerator_type": None},
    "placement_group_bundles": [{"CPU": 0.25}],
}
APPLICATIONS = [
    {"name": "a", "import_path": "a:app", "runtime_env": ENV, "deployments": [PRICER]},
    {"name": "b", "import_path": "b:app", "route_prefix": "/b"},
]
SERVE = {"applications": APPLICATIONS, "target_capacity": 100}


def stack(serve_config=SERVE, **job):
    workloads = {
        "services": {"a": {"serve_config": serve_config}},
        "jobs": {"b": {"entrypoint": "python a.py", **job}},
    }
    return {"ray_version": "2.61.0", "kubernetes": workloads}


def with_each_as_output(whole, path=()):
    holder = dig(whole, *path)
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        changed = copy.deepcopy(whole)
        dig(changed, *path)[key] = Unknown(dotted((*path, key)))
        yield changed
        if isinstance(holder[key], dict | list):
            yield from with_each_as_output(whole, (*path, key))


def test_an_output_in_any_place_draws_no_finding():
    stacks = [stack(variant) for variant in with_each_as_output(SERVE)]
    stacks += [stack(runtime_env=variant) for variant in with_each_as_output(ENV)]
    for settings in stacks:
        assert problems(settings) | problems(settings, "warning") == {}


def test_no_demand_is_held_against_a_group_of_unknown_size():
    deployment = {"name": "a", "ray_actor_options": {"num_gpus": 1}}
    settings = stack({"applications": [{"import_path": "a:app", "deployments": [deployment]}]})
    assert "needs 1 CPU and 1 GPU" in str(problems(settings, "warning"))
    ray = {"name": "ray", "resources": {"limits": Unknown("limits")}}
    settings["kubernetes"]["services"]["a"]["pod_template"] = {"spec": {"containers": [ray]}}
    assert problems(settings, "warning") == {}


@pytest.mark.parametrize(
    ("settings", "place"),
    [
        (stack(runtime_env={"excludes": "data"}), "jobs.b.runtime_env.excludes"),
        (
            stack(manifest={"spec": {"runtimeEnvYAML": "excludes: data"}}),
            "jobs.b.manifest.spec.runtimeEnvYAML.excludes",
        ),
        (
            stack({"applications": [{"import_path": "app", "args": Unknown("args")}]}),
            "services.a.serve_config.applications[0].import_path",
        ),
    ],
)
def test_a_finding_is_traced_to_its_setting(settings, place):
    assert list(problems(settings)) == [f"kubernetes.{place}"]


@pytest.mark.parametrize(
    "document",
    [
        running(env_vars={"PASSWORD": "x90210x"}),
        running(env_vars={"PIN": 90210}),
        running(env_vars={"A": "x$y90210"}),
        running(env_vars="PASSWORD=90210"),
        running(working_dir="https://me:90210@example.com/a"),
        running(pip="https://me:90210@example.com/a.txt"),
        serving({"runtime_env": "env_vars: {PASSWORD: 90210}"}),
        serving(top={"http_options": {"ssl_keyfile_password": 90210}}),
    ],
)
def test_no_finding_quotes_what_may_be_a_secret(document):
    found = silent("", document).problems()
    assert found
    assert "90210" not in str(found)


def test_a_service_with_only_the_removed_field_is_refused():
    status, (finding,) = check(DATA / "inputs/check-service-without-serve-config-v2.yaml")
    assert (status, finding["fix"]) == (1, "Use serveConfigV2.")
