"""What every component does: accept its settings or refuse them, and register itself."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pulumi

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import unknowns
from pulumi_ray.core.problems import Problem, counted, errors
from pulumi_ray.resources.inputs import with_outputs, with_unknowns
from pulumi_ray.review import load
from pulumi_ray.spec import allow
from pulumi_ray.spec.base import Invalid, Spec
from pulumi_ray.spec.parse import S, parse
from pulumi_ray.spec.shared import Firewall

# Makes the options of a child resource.
Child = Callable[..., pulumi.ResourceOptions]

_ACCEPTED = "_accepted"


class Refused(pulumi.RunError):
    """Settings that cannot work. Pulumi prints the message with no traceback."""

    def __init__(self, name: str, problems: Sequence[Problem]) -> None:
        count = counted(len(problems), "error")
        super().__init__("\n\n".join([f"{name} is refused, with {count}:", *map(str, problems)]))
        self.problems = problems


def accept(
    name: str,
    model: type[S],
    settings: Mapping[str, object],
    review: Callable[[S], Iterable[Problem]] = lambda _: (),
    found: Iterable[Problem] = (),
) -> S:
    """The spec, if neither parsing, nor `review`, nor the caller has found an error."""
    if isinstance(spec := settings.get(_ACCEPTED), model):
        return spec
    spec, problems = load(model, with_unknowns(settings), review)
    report(name, [*found, *problems])
    return spec


def accepted(spec: Spec) -> Any:
    """Keyword arguments that hand a child its part of a spec that has been judged as a whole."""
    return {_ACCEPTED: spec}


def report(name: str, problems: Sequence[Problem]) -> None:
    for problem in problems:
        if problem.severity == "warning":
            pulumi.log.warn(f"{name}: {problem}")
    if refusals := errors(problems):
        raise Refused(name, refusals)


def refuse_secrets(name: str, spec: Spec, gate: pulumi.Output[str]) -> pulumi.Output[str]:
    """`gate`, which fails if one of the settings is a secret. That shows only asynchronously."""

    async def judge() -> None:
        problems = [
            Problem(
                (each.label,),
                "is a secret, but it would be written to user data, S3 and Ray's logs.",
                "Keep it in SSM or Secrets Manager, grant access with iam.policy_arns and read it "
                "on the node. If it is no secret, wrap it in pulumi.Output.unsecret.",
            )
            for each in dict.fromkeys(unknowns(_values(spec)))
            if isinstance(each.source, pulumi.Output) and await each.source.is_secret()
        ]
        if problems:
            raise Refused(name, problems)

    return pulumi.Output.all(gate, judge())[0]


def late_source(name: str, spec: Firewall, port: str, source: str) -> pulumi.Output[str]:
    """An entry of `allow` that is an Output, judged once it is known."""

    def judged(value: object) -> str:
        try:
            known = allow.source(value)
        except Invalid as error:
            raise Refused(name, [Problem(("allow", port), error.message, error.fix)]) from None
        report(name, list(allow.exposure_problems({port: [known]}, spec.allow_public)))
        return known

    judging: pulumi.Output[str] = with_outputs(source).apply(judged)
    return judging


def _values(value: object) -> object:
    """As `model_dump`, but placeholders stay what they are."""
    if isinstance(value, Spec | dict):
        return [_values(item) for item in dict(value).values()]
    return value


def spec_behind(
    key: str, model: type[S], given: object, component: type
) -> tuple[S, list[Problem]]:
    """The spec behind an argument that is another component, or the settings of one."""
    if isinstance(given, component):
        return given._spec, []  # type: ignore[attr-defined]
    if not isinstance(given, Mapping | None):
        fix = f"Pass a {component.__name__}, or a dict of its settings."
        return model(), [Problem((key,), f"is a {type(given).__name__}.", fix)]
    spec, problems = parse(model, with_unknowns(given or {}, (key,)))
    return spec, [problem.under(key) for problem in problems]


def provider_for(
    package: str, opts: pulumi.ResourceOptions | None
) -> pulumi.ProviderResource | None:
    """The provider that a component with these options will hand to its children."""
    if opts is None:
        return None
    several = opts.providers.values() if isinstance(opts.providers, Mapping) else opts.providers
    for provider in (opts.provider, *(several or ())):
        if provider and provider.package == package:
            return provider
    return opts.parent.get_provider(f"{package}:index:Any") if opts.parent else None


class ClusterOutputs:
    """The outputs of every kind of cluster."""

    gcs_address: pulumi.Output[str]
    client_address: pulumi.Output[str]
    dashboard_url: pulumi.Output[str]
    serve_url: pulumi.Output[str]
    dashboard_command: pulumi.Output[str]
    """Forwards the dashboard to the same port on localhost."""
    token_command: pulumi.Output[str | None]
    """Prints the token. None without token authentication."""


class Component(pulumi.ComponentResource):
    def __init__(
        self,
        kind: str,
        name: str,
        spec: Spec | None,
        opts: pulumi.ResourceOptions | None,
        **shown: object,
    ) -> None:
        """The settings and `shown` become the component's inputs, for people who read previews.

        They hold placeholders, so they are readable even while the children's inputs are unknown.
        """
        settings = {"settings": spec.model_dump(exclude_unset=True)} if spec else {}
        super().__init__(f"ray:index:{kind}", name, json.loads(json.dumps(settings | shown)), opts)
        # Children inherit providers and `protect` from their parent, but not this.
        self._after = pulumi.ResourceOptions(depends_on=opts.depends_on if opts else None)
        self._exported: Json = {}

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return self._after.merge(pulumi.ResourceOptions(parent=self, **options))

    def _export(self, **outputs: object) -> None:
        for key, value in outputs.items():
            self._exported[key] = pulumi.Output.from_input(with_outputs(value))
            setattr(self, key, self._exported[key])
        self.register_outputs(self._exported)
