"""All that components know of each other, besides their public outputs.

A component's `__init__` judges a user's arguments and makes a plan of them. A parent that has
judged the whole gives each child its plan directly. A component that is passed to another has a
handle. These are functions because every method of a component would be public for ever.
"""

from typing import Any, Protocol, TypeVar

import pulumi

from pulumi_ray.core.data import Json
from pulumi_ray.runtime.component import Component

P_contra = TypeVar("P_contra", contravariant=True)
T_co = TypeVar("T_co", covariant=True)
P = TypeVar("P")
T = TypeVar("T")


class _Plannable(Protocol[P_contra, T_co]):
    def _from_plan(self, name: str, plan: P_contra, opts: pulumi.ResourceOptions) -> T_co: ...


class _Linkable(Protocol[T_co]):
    @property
    def _handle(self) -> T_co: ...


def from_plan(component: _Plannable[P, T], name: str, plan: P, opts: pulumi.ResourceOptions) -> T:
    return component._from_plan(name, plan, opts)


def handle_of(component: _Linkable[T]) -> T:
    return component._handle


def outputs_of(component: Component[Any]) -> Json:
    return component._exported
