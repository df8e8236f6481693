"""What a pod's spec requires of its node's labels, and which taints it tolerates."""

from collections.abc import Iterable
from typing import NamedTuple

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import listed
from pulumi_ray.formats.located import NOTHING, Located

TERMS = (
    *("affinity", "nodeAffinity"),
    *("requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"),
)


class Requirement(NamedTuple):
    label: str
    operator: str
    values: tuple[str, ...]

    @classmethod
    def of(cls, expression: Located) -> "Requirement":
        values = tuple(value.text for value in expression.at("values").items)
        return cls(expression.at("key").text, expression.at("operator").text, values)

    def allows(self, value: str | None) -> bool:
        match self.operator:
            case "In" | "NotIn":
                return (value in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (value is not None) == (self.operator == "Exists")
        number, bound = Located(value).integer, Located(list(self.values)).at(0).integer
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound

    def __str__(self) -> str:
        values = listed(self.values, "or") if self.values else ""
        words = {
            "In": f"the label {self.label}={values}",
            "Exists": f"the label {self.label}",
            "DoesNotExist": f"no label {self.label}",
        }
        comparison = {"Gt": "above", "Lt": "below"}.get(self.operator, "other than")
        return words.get(self.operator, f"a label {self.label} {comparison} {values}")


def requirements_in(expressions: Located) -> list[Requirement]:
    """Reads a list of a pod's or a node pool's. Leaves out those that an Output decides."""
    return [Requirement.of(item) for item in expressions.items if not holds_pending(item.value)]


def equal_to(labels: Located) -> list[Requirement]:
    return [
        Requirement(str(label), "In", (value.text,))
        for label, value in labels.entries.items()
        if not holds_pending(value.value)
    ]


def node_terms(pod: Located) -> list[list[Requirement]]:
    """Returns the alternatives. A node must meet every requirement of one of them."""
    selector, terms = equal_to(pod.at("nodeSelector")), pod.at(*TERMS).items or [NOTHING]
    return [selector + requirements_in(term.at("matchExpressions")) for term in terms]


def named_values(requirements: Iterable[Requirement], label: str) -> list[str] | None:
    """Returns the label's values that meet all the requirements, or None if none names any."""
    own = [requirement for requirement in requirements if requirement.label == label]
    named = next((requirement.values for requirement in own if requirement.operator == "In"), None)
    return None if named is None else [v for v in named if all(r.allows(v) for r in own)]


def possible_values(pod: Located, label: str) -> list[str]:
    """Returns the values that the pod's node may have for a label, or nothing if it may be any."""
    by_term = [named_values(term, label) for term in node_terms(pod)]
    values = (value for named in by_term for value in named or ())
    return [] if None in by_term else list(dict.fromkeys(values))


def tolerates(pod: Located, taint: Located) -> bool:
    def matches(toleration: Located) -> bool:
        key, effect = toleration.at("key").text, toleration.at("effect").text
        if toleration.at("operator").text == "Exists":
            has_key = key in ("", taint.at("key").text)
        else:
            has_key = all(toleration.at(k).text == taint.at(k).text for k in ("key", "value"))
        return has_key and effect in ("", taint.at("effect").text)

    tolerations = pod.at("tolerations")
    is_advice = taint.at("effect").text == "PreferNoSchedule"
    return is_advice or holds_pending(tolerations.value) or any(map(matches, tolerations.items))
