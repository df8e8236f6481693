"""The base of every component, and all that components know of each other.

A component's `__init__` validates a user's arguments and builds a plan from them. A parent that has
validated the whole gives each child its plan directly (`from_plan`). A component that is passed to
another has a handle (`handle_of`). These are functions because every method of a component would be
public for ever.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeVar

import pulumi
from typing_extensions import Self

from pulumi_ray.core.data import Json
from pulumi_ray.core.preview_keys import SETTINGS, TYPE_PREFIX
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.reporting import IGNORED_RULES, apply_ignore_rules
from pulumi_ray.settings.base import Spec

Plan = TypeVar("Plan")
T = TypeVar("T")
Plan_contra = TypeVar("Plan_contra", contravariant=True)
T_co = TypeVar("T_co", covariant=True)
# Returns the options of a child resource: a component's `_child`.
Child = Callable[..., pulumi.ResourceOptions]


def descendants(resource: pulumi.Resource) -> Iterator[pulumi.Resource]:
    for child in resource._childResources:
        yield child
        yield from descendants(child)


def declared_so_far() -> Iterator[pulumi.Resource]:
    """Yields every resource that the program has declared inside our components until now."""
    for component in _components():
        yield from descendants(component)


@once_per_run
def _components() -> list[pulumi.Resource]:
    return []


def retained_if(
    is_retained: bool, opts: pulumi.ResourceOptions | None
) -> pulumi.ResourceOptions | None:
    """Returns the options, with `retain_on_delete` if the setting of that name is on."""
    retained = pulumi.ResourceOptions(retain_on_delete=True)
    return pulumi.ResourceOptions.merge(opts, retained) if is_retained else opts


def provider_for(
    package: str, opts: pulumi.ResourceOptions | None
) -> pulumi.ProviderResource | None:
    """Returns the provider that a component with these options will hand to its children."""
    if opts is None:
        return None
    providers = opts.providers.values() if isinstance(opts.providers, Mapping) else opts.providers
    for provider in (opts.provider, *(providers or ())):
        if provider and provider.package == package:
            return provider
    return opts.parent.get_provider(f"{package}:index:Any") if opts.parent else None


def settings_input(spec: Spec) -> Json:
    """Returns the input under which a preview, and so `diff`, shows a component's settings."""
    return {SETTINGS: spec.model_dump(exclude_unset=True)}


class ClusterOutputs:
    """The outputs of every kind of cluster."""

    gcs_address: pulumi.Output[str]
    """The head's `host:port`, for `ray start --address`."""
    client_address: pulumi.Output[str]
    """The `ray://` address, for `ray.init`."""
    dashboard_url: pulumi.Output[str]
    """The dashboard and the Jobs API, as seen from inside the network."""
    serve_url: pulumi.Output[str]
    """Where Ray Serve answers HTTP."""
    serve_grpc_address: pulumi.Output[str | None]
    """The `host:port` where Ray Serve answers gRPC. None without a `serve_grpc` port."""
    dashboard_command: pulumi.Output[str]
    """Forwards the dashboard to the same port on localhost."""
    token_command: pulumi.Output[str | None]
    """Prints the token. None without token authentication."""
    connection: pulumi.Output[Mapping[str, Any]]
    """How `pulumi-ray status`, `connect` and `shell` reach it. Export it under the name to use."""


class Component(pulumi.ComponentResource, Generic[Plan]):
    def __init__(
        self,
        kind: str,
        name: str,
        spec: Spec,
        opts: pulumi.ResourceOptions | None,
        shown: Mapping[str, object] | None = None,
    ) -> None:
        """`shown` becomes the component's inputs, for people who read previews.

        By default that is its settings. They hold placeholders, so they are readable even while the
        children's inputs are unknown.
        """
        inputs = settings_input(spec) if shown is None else shown
        super().__init__(TYPE_PREFIX + kind, name, json.loads(json.dumps(inputs)), opts)
        # Children inherit providers and `protect` from their parent, but never `depends_on`.
        self._after = pulumi.ResourceOptions(depends_on=opts.depends_on if opts else None)
        # They inherit `retain_on_delete` only on a recent CLI.
        self._retained = bool(opts and opts.retain_on_delete)
        # The resource that leaves the stack when the children do. With `existing`, this one stays.
        self._owner: pulumi.Resource = self
        self._exported: Json = {}
        _components().append(self)
        self._outer_rules = apply_ignore_rules(spec)

    def register_outputs(self, outputs: Any) -> None:
        """Finishes the declaration, and with it the scope of the component's `ignore_rules`."""
        super().register_outputs(outputs)
        IGNORED_RULES.set(self._outer_rules)  # a user's subclass may call this a second time

    @classmethod
    def _from_plan(cls, name: str, plan: Plan, opts: pulumi.ResourceOptions) -> Self:
        component = cls.__new__(cls)
        component._declare_plan(name, plan, opts)
        return component

    def _declare_plan(self, name: str, plan: Plan, opts: pulumi.ResourceOptions | None) -> None:
        """Calls `super().__init__` and declares the children, for `__init__` and `from_plan`."""
        raise NotImplementedError

    def _child(self, *, deleted_by_edits: bool = False, **options: Any) -> pulumi.ResourceOptions:
        """Returns the options of a child. A retained component retains its children.

        Pulumi also keeps a retained resource that an edit replaces or removes. Pass
        `deleted_by_edits` where that would do harm, as with an old head or a revoked firewall
        rule. Such a child is kept only when its `_owner` leaves the stack too.
        """
        if self._retained and deleted_by_edits:
            options = {"retain_on_delete": False, "deleted_with": self._owner, **options}
        elif self._retained:
            options = {"retain_on_delete": True, **options}
        return self._after.merge(pulumi.ResourceOptions(parent=self, **options))

    def _export(self, **outputs: object) -> None:
        for key, value in outputs.items():
            self._exported[key] = pulumi.Output.from_input(with_outputs(value))
            setattr(self, key, self._exported[key])
        self.register_outputs(self._exported)


class _Plannable(Protocol[Plan_contra, T_co]):
    def _from_plan(self, name: str, plan: Plan_contra, opts: pulumi.ResourceOptions) -> T_co: ...


class _Linkable(Protocol[T_co]):
    @property
    def _handle(self) -> T_co: ...


def from_plan(
    component: _Plannable[Plan, T], name: str, plan: Plan, opts: pulumi.ResourceOptions
) -> T:
    """Declares a component from a plan that its parent has validated."""
    return component._from_plan(name, plan, opts)


def handle_of(component: _Linkable[T]) -> T:
    """Returns what a component tells the components that it is passed to."""
    return component._handle


def outputs_of(component: Component[Any]) -> Json:
    return component._exported
