"""Holds the tables of Serve's config and of `runtime_env` against the installed Ray."""

import copy
import inspect
import logging
from collections import Counter

import pytest
import yaml
from ray._common.runtime_env_package import RUNTIME_ENV_PACKAGE_EXTENSIONS
from ray._private import accelerators
from ray._private.runtime_env.image_uri import ImageURIPlugin
from ray._private.runtime_env.protocol import ProtocolsProvider
from ray.runtime_env import RuntimeEnv, RuntimeEnvConfig
from ray.serve import config, schema

from pulumi_ray import rules
from pulumi_ray.core import rules as registry
from pulumi_ray.core.problems import errors
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.upstream import runtime_env, serve, versions
from pulumi_ray.upstream.ray_schema import RAY_SCHEMA
from tests.rules.mutations import mutations, places, sample
from tests.rules.real_serve import REFUSED, outcome, served, submitted
from tests.rules.support import group, job, service
from tests.support import DATA
from tools.rules import all_rules

MODELS = RAY_SCHEMA["serve"]
VALID = yaml.safe_load((DATA / "serve-configs.yaml").read_text())
VALUES = [None, True, 0, -1, 3, 1.5, 1000, "", "3", "word", [], ["word"], [3], {}, {"word": 3}]
# Ray passes these on unread, and fails when it starts a worker or an installer with them.
FAILS_LATER = {
    "container",
    "image_uri",
    "java_jars",
    "nsight",
    "packages",
    "py_executable",
    "rocprof_sys",
    "worker_process_setup_hook",
}
# Ray's compiled core refuses these amounts when it schedules them.
REFUSED_BY_CORE = [("num_gpus", 1.5), ("GPU", -1)]
RULES = ("serve-config", "service-settings", "runtime-env", "local-path", "no-effect")


def test_each_validated_field_is_one_of_rays():
    for model, fields in serve.VALIDATED.items():
        assert fields.keys() <= MODELS[model]["fields"].keys()


def test_the_choices_are_rays():
    assert set(serve.LOG_LEVELS) == set(logging._nameToLevel)
    attributes = serve.LOG_ATTRIBUTES.split()
    assert set(attributes) == schema.LOGRECORD_STANDARD_ATTRS
    assert set(serve.SERVE_CONFIG.fields["proxy_location"].choices) == set(config.ProxyLocation)
    assert config.AutoscalingConfig.default().max_replicas == serve.AUTO_MAX_REPLICAS
    for name in accelerators.get_all_accelerator_resource_names():
        valid = accelerators.get_accelerator_manager_for_resource(name)
        valid = valid.validate_resource_request_quantity
        assert valid(0.5)[0] == (name not in serve.WHOLE_ACCELERATORS)
        taken = [count for count in range(17) if valid(count)[0]]
        assert taken == list(serve.WHOLE_ACCELERATORS.get(name) or range(17))


@pytest.mark.usefixtures("newest_ray")
def test_a_runtime_env_has_rays_fields():
    arguments = set(inspect.signature(RuntimeEnv).parameters) - {"_validate", "kwargs"}
    assert set(runtime_env.RUNTIME_ENV.fields) == RuntimeEnv.known_fields | arguments
    assert set(runtime_env.CONFIG.fields) == RuntimeEnvConfig.known_fields
    assert {"image_uri", *runtime_env.BESIDE_IMAGE} == ImageURIPlugin.get_compatible_keys()
    assert set(runtime_env.REMOTE_SCHEMES) == ProtocolsProvider.get_remote_protocols()
    for field, endings in RUNTIME_ENV_PACKAGE_EXTENSIONS.items():
        assert set(runtime_env.PACKAGE_ENDINGS[field]) == set(endings)


def test_the_valid_configs_use_every_field():
    used = {path[-1] for path in places(VALID)}
    records = (runtime_env.RUNTIME_ENV, runtime_env.PIP, runtime_env.UV)
    assert {key for record in records for key in record.fields if key[0] != "_"} <= used
    assert {key for model in MODELS.values() for key in model["fields"]} <= used
    assert set(versions.RAY_FIELDS) <= used


def findings(kind, written):
    head = group(image=f"rayproject/ray:{versions.NEWEST_RAY}")
    if kind == "serve":
        manifest = service(head, own={"serveConfigV2": to_yaml(written)})
    else:
        manifest = job(head, own={"runtimeEnvYAML": to_yaml(written)})
    return rules.check_manifest(manifest, ClusterContext(versions.DEFAULT_KUBERAY, {}))


def verdict(kind, mutation):
    """A few words on the two verdicts. Those of a disagreement start with WRONG."""
    _, path, change, argument = mutation
    written, reader = mutation.applied(), served if kind == "serve" else submitted
    try:
        theirs = outcome(reader, written)
    except ImportError:
        return "depends on the user's code"
    ours, steps = findings(kind, written), {*path, *(argument if change == "move" else ())}
    if theirs is REFUSED:
        if errors(ours):
            return "both refuse"
        is_absent_here = any(finding.rule == "local-path" for finding in ours)
        return "a path, which is warned of" if is_absent_here else "WRONG: missed"
    if errors(ours):
        if written.get("applications") == []:
            return "no application, so never ready"
        is_later = FAILS_LATER & steps or (path[-1], argument) in REFUSED_BY_CORE
        return "fails later" if is_later else "WRONG: refused"
    is_warned = any(finding.rule == "no-effect" for finding in ours)
    if change not in ("rename", "move"):
        return "both accept"
    is_ignored = theirs == outcome(reader, mutation._replace(change="drop").applied())
    if is_warned:
        return "ignored, and warned of" if is_ignored or "container" in steps else "WRONG: warned"
    return "WRONG: not warned" if is_ignored and change == "rename" else "both accept"


@pytest.fixture
def only_these_rules(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "RULES", [rule for rule in all_rules() if rule.name in RULES])
    monkeypatch.chdir(tmp_path)  # where Ray finds no file that a mutation names


@pytest.mark.usefixtures("only_these_rules")
def test_the_valid_configs_are_valid_to_both():
    for kind, reader in (("serve", served), ("job", submitted)):
        for valid in VALID[kind]:
            reader(copy.deepcopy(valid))
            assert findings(kind, valid) == []


@pytest.mark.slow
@pytest.mark.usefixtures("only_these_rules", "newest_ray")
def test_a_sample_of_mutations_gets_rays_verdict():
    every = [
        (kind, mutation)
        for kind, configs in VALID.items()
        for valid in configs
        for mutation in mutations(valid, VALUES)
    ]
    verdicts = [(verdict(*mutation), mutation[1]) for mutation in sample(every, 150)]
    counts = Counter(words for words, _ in verdicts)
    print(*counts.most_common(), sep="\n")
    wrong = [f"{words}: {mutation}" for words, mutation in verdicts if words.startswith("WRONG")]
    assert not wrong, "\n".join(wrong)
    assert all(
        counts[outcome_words]
        for outcome_words in ("both refuse", "both accept", "ignored, and warned of")
    )


@pytest.mark.usefixtures("only_these_rules")
def test_both_refuse_a_selector_whose_key_is_no_label():
    renamed = [
        mutation
        for valid in VALID["serve"]
        for mutation in mutations(valid)
        if mutation.change == "rename" and mutation.path[-1] == "zone"
    ]
    assert {verdict("serve", mutation) for mutation in renamed} == {"both refuse"}
