import pytest

from tests.support import documents, problems


def environment(queues, queue=None, **volcano):
    clusters = {"c": {"queue": queue}} if queue else {}
    volcano = {"policy": "capacity", **volcano}
    kubernetes = {"volcano": volcano, "queues": queues, "clusters": clusters}
    return {"ray_version": "2.61.0", "kubernetes": kubernetes}


def chain(depth):
    return {f"q{level}": {"parent": f"q{level - 1}" if level else None} for level in range(depth)}


def cpu(count):
    return {"cpu": count}


@pytest.mark.parametrize(
    ("queues", "place", "words"),
    [
        ({"a": {"guarantee": cpu(4), "deserved": cpu(3)}}, "a.guarantee", "not deserved"),
        ({"a": {"deserved": cpu(4), "capability": cpu(3)}}, "a.capability", "below the 4"),
        ({"a": {"guarantee": cpu(4), "capability": cpu(3)}}, "a.capability", "below the 4"),
        ({"a": {"capability": cpu(-1)}}, "a.capability.cpu", "zero or more"),
        ({"a": {"parent": "a"}}, "a.parent", "circle"),
        ({"a": {"parent": "b"}}, "a.parent", "not declared"),
        ({"a": {"weight": 2}}, "a.weight", "ignored by Volcano's capacity policy"),
        ({"a": {"reclaimable": False}}, "a.reclaimable", "reclaims nothing"),
        ({"default": {}}, "default", "created by Volcano itself"),
        (chain(6), "q5.parent", "more than 5 levels"),
        (
            {
                "a": {"capability": cpu(8)},
                "b": {"parent": "a"},
                "c": {"parent": "b", "capability": cpu(9)},
            },
            "c.capability",
            "its ancestor a",
        ),
        (
            {
                "a": {"deserved": cpu(8)},
                "b": {"parent": "a", "deserved": cpu(4)},
                "c": {"parent": "a", "deserved": cpu(5)},
            },
            "a.deserved",
            "adds up to 9 cpu",
        ),
        (
            {"a": {"deserved": cpu(8)}, "b": {"parent": "a", "guarantee": cpu(1)}},
            "a.guarantee",
            "more than the 0",
        ),
    ],
)
def test_what_volcano_would_refuse_or_ignore(queues, place, words):
    found = problems(environment(queues))
    assert list(found) == [f"kubernetes.queues.{place}"]
    assert words in found[f"kubernetes.queues.{place}"]


@pytest.mark.parametrize(
    "queues",
    [
        chain(5),
        {"a": {"existing": True}, "b": {"parent": "a", "deserved": cpu(9)}},
        {"a": {"deserved": cpu(8)}, "b": {"parent": "a", "deserved": cpu("8000m")}},
    ],
)
def test_what_volcano_accepts(queues):
    assert problems(environment(queues)) == {}


def test_only_leaves_run_workloads():
    assert "Use q1." in problems(environment(chain(2), "q0"))["kubernetes.clusters.c.queue"]
    assert problems(environment(chain(2), "q1")) == {}


def test_a_guarantee_is_deserved_too_under_proportion():
    files = documents(environment({"a": {"guarantee": cpu(4)}}, policy="proportion"))
    assert files["kubernetes/queue-a.yaml"]["spec"] == {
        "deserved": {"cpu": "4"},
        "guarantee": {"resource": {"cpu": "4"}},
    }
