"""A program's Python values are deployed as they are meant, or refused."""

import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import types

import numpy as np
import pulumi
import pulumi_aws as aws
import pytest

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import Declared, declare
from tests.support import changed

NETWORK = {"existing": {"subnet_ids": ["subnet-01"]}}


def job(name="j", **settings):
    return pulumi_ray.RayJob(name, **{"ray_version": "2.61.0", "entrypoint": "true", **settings})


def ec2(**settings):
    return pulumi_ray.Ec2RayCluster("c", ray_version="2.61.0", network=NETWORK, **settings)


def environment(**settings):
    jobs = {"j": {"entrypoint": "true", **settings}}
    existing = {"existing": True}
    kubernetes = {"jobs": jobs, "operator": existing, "volcano": existing}
    return pulumi_ray.RayEnvironment("e", ray_version="2.61.0", kubernetes=kubernetes)


def deployed(component, settings):
    return declare(lambda: component(**settings()).urn).custom


Mixed = enum.Enum("Mixed", {"TEXT": "eu"}, type=str)
Bare = enum.Enum("Bare", {"TEXT": "eu", "TWO": 2, "LIST": ("a", "b")})
Whole = enum.Enum("Whole", {"TWO": 2}, type=int)
Pair = collections.namedtuple("Pair", "name value")


class Loud(str):
    def __str__(self):
        return "LOUD"


@dataclasses.dataclass
class Options:
    rate: int = 1


TEXT_PLACES = [
    (job, lambda text: {"env": {"A": text, text: "b"}, "object_name": text}),
    (job, lambda text: {"runtime_env": {"env_vars": {text: text}}, "workers": {text: {}}}),
    (job, lambda text: {"pod_template": {"metadata": {"labels": {text: text}}}}),
    (environment, lambda text: {"entrypoint": text, "node_selector": {text: text}}),
    (ec2, lambda text: {"env": {"A": text}, "tags": {text: text}, "pip": [text]}),
]


@pytest.mark.slow
@pytest.mark.parametrize("value", [Mixed.TEXT, Bare.TEXT, Loud("eu")], ids=["mixed", "bare", "str"])
@pytest.mark.parametrize(("component", "settings"), TEXT_PLACES)
def test_an_enum_is_its_value_in_settings_overrides_and_keys(component, settings, value):
    plain = deployed(component, lambda: settings("eu"))
    assert deployed(component, lambda: settings(value)) == plain


@pytest.mark.parametrize(
    ("path", "value", "plain"),
    [
        ("env.REGION", aws.Region.EU_WEST1, "eu-west-1"),
        ("env.COUNT", Whole.TWO, 2),
        ("head.cpu", Bare.TWO, 2),
        ("pull_secrets", Bare.LIST, ["a", "b"]),
        ("env.DATA", pathlib.Path("/data/x"), "/data/x"),
        ("manifest.spec.ttlSecondsAfterFinished", np.int64(7), 7),
        ("head.cpu", np.float64(0.5), 0.5),
        ("env", types.MappingProxyType({"A": "b"}), {"A": "b"}),
    ],
)
def test_a_value_with_one_meaning_is_deployed_as_that(path, value, plain):
    expected = deployed(job, lambda: changed({}, {path: plain}))
    assert deployed(job, lambda: changed({}, {path: value})) == expected


@pytest.mark.parametrize("value", [Mixed.TEXT, pathlib.Path("eu")])
def test_so_is_the_value_of_an_output(value):
    def settings(text):
        return {"env": {"A": text}, "runtime_env": {"env_vars": {"B": text}}}

    expected = deployed(job, lambda: settings("eu"))
    assert deployed(job, lambda: settings(pulumi.Output.from_input(value))) == expected


def an_output():
    return pulumi.Output.from_input("bucket")


def cyclic():
    mapping = {}
    mapping["again"] = mapping
    return mapping


UNCLEAR = {
    "set": (lambda: {"a", "b"}, "sorted(value)"),
    "frozenset": (lambda: frozenset("ab"), "sorted(value)"),
    "generator": (lambda: (letter for letter in "ab"), "list(value)"),
    "keys": (lambda: {"a": 1}.keys(), "list(value)"),
    "bytes": (lambda: b"a", "decode()"),
    "nan": (lambda: float("nan"), "finite number"),
    "infinity": (lambda: float("inf"), "finite number"),
    "decimal": (lambda: decimal.Decimal("0.1"), "str(value)"),
    "named tuple": (lambda: Pair("a", "b"), "_asdict()"),
    "dataclass": (Options, "of the type Options"),
    "date": (lambda: datetime.date(2026, 1, 1), "of the type date"),
    "URL in a Path": (lambda: pathlib.Path("s3://bucket/a"), "drops a slash"),
    "resource": (lambda: aws.s3.Bucket("b"), "one of its outputs"),
    "f-string": (lambda: f"--bucket {an_output()}", "pulumi.Output.format"),
    "repr": (lambda: f"--buckets {[an_output()]}", "pulumi.Output.format"),
    "formatted resource": (lambda: f"--bucket {aws.s3.Bucket('b')}", "memory address"),
    "Node.js": (lambda: "Calling [toString] on an [Output<T>] is not supported.", "an Output"),
    "key of None": (lambda: {None: "a"}, "key of the type NoneType"),
    "key of bool": (lambda: {True: "a"}, "key of the type bool"),
    "key of an Output": (lambda: {an_output(): "a"}, "key of the type Output"),
    "f-string as a key": (lambda: {f"{an_output()}": "a"}, "A key was made by formatting"),
    "same key twice": (lambda: {1: "a", "1": "b"}, "two keys that both mean '1'"),
    "cycle": (cyclic, "contains itself"),
}


def refusal(program):
    declared = Declared()
    with pytest.raises(RefusedError) as raised:
        declare(lambda: program().urn, declared=declared)
    assert not declared.all("RayJob")
    assert not declared.all("Instance")
    return str(raised.value)


@pytest.mark.parametrize("kind", UNCLEAR)
def test_a_value_with_no_sure_meaning_is_refused_with_its_place_and_the_fix(kind):
    make, words = UNCLEAR[kind]
    for place, program in {
        "pip": lambda: ec2(pip=make()),
        "manifest.spec.metadata.a": lambda: job(manifest={"spec": {"metadata": {"a": make()}}}),
        "kubernetes.jobs.j.entrypoint": lambda: environment(entrypoint=make()),
    }.items():
        message = refusal(program)
        assert f"\n{place}" in message
        assert words in message


@pytest.mark.parametrize("kind", ["set", "bytes", "dataclass", "f-string"])
def test_so_is_such_a_value_in_an_output(kind):
    make, words = UNCLEAR[kind]
    message = refusal(lambda: job(runtime_env={"pip": an_output().apply(lambda _: make())}))
    assert "runtime_env.pip: " in message
    assert words in message


def test_a_name_is_plain_text_too():
    assert "name: The value was made by formatting an Output" in refusal(
        lambda: job(f"j-{an_output()}")
    )
    assert "object_name: The value was made" in refusal(lambda: job(object_name=f"j-{an_output()}"))
    assert "name: The value is of the type Bare" in refusal(lambda: job(Bare.TEXT))


@pytest.mark.parametrize(
    ("component", "path", "words"),
    [
        (job, "start_params.num-cpus", "not a whole number"),
        (job, "runtime_env.env_vars", "runtime_env.env_vars"),
        (ec2, "start_params.log-style", "not a known style"),
        (ec2, "workers.a.node_config.ImageId", "an AMI's id"),
    ],
)
@pytest.mark.parametrize("text", ["<yours>", "<private subnets>"])
def test_text_in_angle_brackets_is_validated_as_text(component, path, words, text):
    base = {"workers": {"a": {"instance_type": "c6i.large"}}} if component is ec2 else {}
    assert words in refusal(lambda: component(**changed(base, {path: text})))


def test_text_in_angle_brackets_is_still_text_beside_an_output():
    def program():
        pending = pulumi.Output.from_input(pulumi.UNKNOWN)
        return job(runtime_env={"pip": pending, "env_vars": "<yours>"})

    message = refusal(program)
    assert "runtime_env.env_vars" in message
    assert "runtime_env.pip" not in message
