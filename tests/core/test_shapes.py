import pytest

from pulumi_ray.core.shapes import TEXT, WHOLE, Either, ListOf, MapOf, Record, one_of, violations

PORT = Record({"number": WHOLE, "protocol": one_of("TCP", "UDP")}, required=["number"])
BOX = Record({"name": TEXT, "ports": ListOf(PORT), "labels": MapOf(TEXT), "inner": lambda: BOX})


@pytest.mark.parametrize(
    ("value", "path", "said"),
    [
        ({"nmae": "a"}, ("nmae",), "Did you mean name?"),
        ({"number": 1}, ("number",), "Move it under ports."),
        ({"ports": [{"number": 1, "name": "a"}]}, ("ports", 0, "name"), "Move it up, to name."),
        ({"ports": [{"number": None}]}, ("ports", 0, "number"), "number is required"),
        ({"ports": [{"number": True}]}, ("ports", 0, "number"), "is true, and must be a whole"),
        ({"ports": [{"number": "${N}"}]}, ("ports", 0, "number"), "template's placeholder"),
        ({"ports": [{"number": 1, "protocol": "tcp"}]}, ("ports", 0, "protocol"), "mean TCP?"),
        ({"ports": {"number": 1}}, ("ports",), "is a mapping, and must be a list"),
        ({"ports": {"number": 1}}, ("ports",), "Put it in a list."),
        ({"ports": [{"number": "80"}]}, ("ports", 0, "number"), "Write 80, with no quotes."),
        ({"ports": [{"number": 0.5}]}, ("ports", 0, "number"), "Change it to a whole number, or"),
        ({"ports": [{"number": 1, "protocol": "QUIC"}]}, ("ports", 0, "protocol"), "to TCP or UDP"),
        ({"colour": "red"}, ("colour",), "Remove it."),
        ({"inner": {"labels": {"a": 1}}}, ("inner", "labels", "a"), "Put it in quotes."),
    ],
)
def test_a_violation_has_its_place_and_its_fix(value, path, said):
    (found,) = violations(value, BOX)
    assert found.path == path
    assert said in f"{found.message} {found.fix}"


def test_a_null_is_a_field_left_out_only_where_the_reader_takes_it_so():
    assert list(violations({"name": None}, BOX)) == []
    (found,) = violations({"name": None}, Record({"name": TEXT}, null_is_absent=False))
    assert found.message == "The value is empty, and must be text"


def test_a_value_is_validated_against_the_option_of_its_type():
    ports = Either((WHOLE, ListOf(WHOLE), PORT))
    assert not [
        violation for value in (1, [1], {"number": 1}) for violation in violations(value, ports)
    ]
    assert [violation.path for violation in violations([1, "a"], ports)] == [(1,)]
    (found,) = violations("a", ports)
    assert found.message.endswith("must be a whole number, a list or a mapping")
    (found,) = violations({"number": 1}, Record({"ports": ports}))
    assert found.fix == "Move it under ports."


def test_a_reader_that_ignores_a_field_still_needs_the_required_one():
    port = Record(PORT.fields, required=["number"], ignores_unknown=True)
    assert [violation.kind for violation in violations({"number": 1, "protocl": "TCP"}, port)] == [
        "ignored"
    ]
    (found,) = violations({"numbr": 1}, port)
    assert (found.kind, found.fix) == ("unknown", "Did you mean number?")


@pytest.mark.parametrize(
    "text", ["https://me:hunter2@host/a.zip", "s3://a/b?sig=hunter2", "run --password hunter2"]
)
def test_text_that_may_hold_a_credential_is_not_quoted(text):
    (found,) = violations(text, ListOf(TEXT))
    assert found.message == "The value is text, and must be a list"
