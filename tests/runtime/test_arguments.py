"""A wrong Python argument gets a message, from every component."""

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import declare
from tests.support import config


def refusal(program, settings=()):
    with pytest.raises(RefusedError) as raised:
        declare(program, settings)
    return str(raised.value)


@pytest.mark.parametrize("component", pulumi_ray.__all__)
@pytest.mark.parametrize(
    ("name", "words"),
    [(lambda: None, "None"), (str, "''"), (lambda: pulumi.Output.from_input("a"), "an Output")],
    ids=["None", "empty", "Output"],
)
def test_a_name_and_options_of_the_wrong_type(component, name, words):
    message = refusal(lambda: getattr(pulumi_ray, component)(name(), opts={}))
    assert f"name: The value is {words}, but a name must be text" in message
    wrong_type = "opts: The value is of the type dict, which opts does not take. [setting]"
    assert f"{wrong_type}\n  Pass a pulumi.ResourceOptions" in message


def test_a_wrong_name_hides_no_other_error():
    assert "ray_version: The value 'x' is not" in refusal(
        lambda: pulumi_ray.RayCluster(None, ray_version="x")
    )


def test_the_errors_of_all_arguments_come_at_once():
    message = refusal(
        lambda: pulumi_ray.RayCluster(
            "c", object_name=pulumi.Output.from_input("a"), operator="kuberay", context=5, imag="x"
        )
    )
    for words in (
        "object_name: The value is an Output",
        "operator: The value is of the type str",
        "context: The value 5 is not text",
    ):
        assert words in message
    assert "Did you mean image?" in message
    assert "ray_version: ray_version is required" in message


@pytest.mark.parametrize("key", ["name", "opts", "self", "_accepted"])
def test_a_stack_files_key_is_never_taken_for_an_argument(key):
    settings = config({"ray_version": "2.61.0", key: "x"})
    assert f"{key}: {key} is not a known setting" in refusal(
        pulumi_ray.RayEnvironment.from_config, settings
    )


def test_a_subclass_has_its_own_constructor_called():
    class Tagged(pulumi_ray.RayEnvironment):
        def __init__(self, name, **settings):
            super().__init__(name, tags={"team": "ml"}, **settings)

    settings = config({"ray_version": "2.61.0", "network": {"zones": 1}})
    declared = declare(lambda: Tagged.from_config().outputs, settings)
    assert declared.one("Vpc").inputs["tags"]["team"] == "ml"
