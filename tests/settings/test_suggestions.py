"""An unknown key or an invalid value is one error, and causes none about anything else."""

import pytest
from hypothesis import assume
from hypothesis import strategies as st

from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import dotted
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.settings.parse import nested
from tests.support import changed, example, problems, sampled

EKS = {"version": "1.34", "api_access": ["203.0.113.0/24"]}


def sections(model, settings, path=()):
    """Yields the path and the model of each mapping of settings."""
    yield path, model
    for key, (child, several) in nested(model).items():
        if several:
            for name, item in settings.get(key, {}).items():
                yield from sections(child, item, (*path, key, name))
        elif key in settings:
            yield from sections(child, settings[key], (*path, key))


SECTIONS = dict(sections(EnvironmentSpec, example()))
WRITTEN = [(*path, key) for path in SECTIONS for key in dig(example(), *path)]
POSSIBLE = [(*path, key) for path, model in SECTIONS.items() for key in model.model_fields]
TYPOS = st.sampled_from([str.upper, lambda key: f"{key}z", lambda key: key[1] + key[0] + key[2:]])
VALUES = st.sampled_from([True, 0, "text", ["text"], {"existing": True}, {"a": {"b": 1}}])


@sampled(path=st.sampled_from(WRITTEN), typo=TYPOS)
def test_a_misspelt_key_is_the_only_error(path, typo):
    settings = example()
    *parent, key = path
    assume(typo(key) != key)
    section = dig(settings, *parent)
    section[typo(key)] = section.pop(key)
    errors = problems(settings)
    assert list(errors) == [dotted((*parent, typo(key)))]
    assert f"Did you mean {key}?" in errors.popitem()[1]


@sampled(path=st.sampled_from(POSSIBLE), typo=TYPOS, value=VALUES)
def test_the_value_of_an_unknown_key_is_never_used(path, typo, value):
    assume(typo(path[-1]) != path[-1])
    unknown = dotted((*path[:-1], typo(path[-1])))
    assert list(problems(example({unknown: value}))) == [unknown]


def test_keys_that_do_not_exist_are_not_taken_for_others():
    kubernetes = {"eks": {**EKS, "addons": ["aws-efs-csi-driver"]}, "kueue": {"existing": True}}
    errors = problems({"ray_version": "2.61.0", "kubernetes": kubernetes})
    assert set(errors) == {"kubernetes.eks.addons", "kubernetes.kueue"}
    assert "Did you mean" not in str(errors)


@pytest.mark.parametrize(
    "mistake",
    [
        {"kubernetes.eks": EKS, "kubernetes.eks.version": 1.3},
        {"kubernetes.eks.existing": 5},
        {"kubernetes.clusters.c.image": "rayproject/ray:2.40.0", "ray_version": "2.40.0"},
    ],
    ids=str,
)
def test_what_stands_in_for_an_invalid_value_causes_no_finding(mistake):
    settings = changed({"ray_version": "2.61.0", "auth": "none"}, mistake)
    assert list(problems(settings)) == list(mistake)[-1:]
    assert "2.61.0" not in str(problems(settings, "warning"))
