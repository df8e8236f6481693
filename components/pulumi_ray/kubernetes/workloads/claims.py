"""Who owns a workload."""

from collections.abc import Callable, Sequence

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import listed
from pulumi_ray.kubernetes.client.reads import Address, LiveCluster
from pulumi_ray.kubernetes.operator.existing import refuse_if_too_old
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.ownership.claims import (
    LEASE,
    ClaimTarget,
    describe_owner,
    how_to_adopt,
    is_adoptable,
    kubectl_command,
    ownership_error,
)
from pulumi_ray.kubernetes.ownership.state import is_in_state
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known

_RENAME = "Give this workload another name or namespace."


def workload_to_claim(
    name: str,
    manifest_for: Callable[[Json | None], Json],
    extras: Sequence[Json],
    operator: OperatorSpec,
    cluster: LiveCluster,
) -> ClaimTarget:
    """`manifest_for` takes the live object, and `extras` are the features' objects."""
    manifest = manifest_for(None)
    own_name, namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]

    async def foreign_object(obj: Json) -> tuple[Address, Json | None]:
        """Returns the address, and the live object there unless it is in this stack's state."""
        location = await known(with_outputs([obj["metadata"]["name"], namespace]))
        address = Address(obj["apiVersion"], obj["kind"], *location)
        live = await cluster.get(*address)
        return address, None if live and await is_in_state(address, live) else live

    async def inspect(_: bool) -> bool:
        if operator.existing:
            await refuse_if_too_old(name, manifest, cluster)
        foreign = [await foreign_object(obj) for obj in (manifest, *extras)]
        main_address, main = foreign[0]
        for address, live in foreign:
            if live and not (is_adoptable(live) or (main and is_adoptable(main))):
                message = f"The {address} belongs to {describe_owner(live)}."
                raise ownership_error(name, message, f"{_RENAME} {how_to_adopt(address)}")
        plain = main and await known(with_outputs(manifest_for(main)))
        if main and plain and (paths := updates.replacing_differences(plain, main)):
            raise ownership_error(
                name,
                f"The {main_address} can be taken over only as it runs, and these settings differ "
                f"from it in {listed(paths[:3])}.",
                "Take it over with the settings that it has, and edit it in the next update. "
                f"Or delete it with {kubectl_command('delete', main_address)}.",
            )
        return any(live for _, live in foreign)

    # Workloads of all kinds share it, since two of one name would share a Service.
    claim = Address(*LEASE, f"pulumi-ray-workload-{own_name}", namespace)
    take_over = (
        "To take it over, set retain_on_delete: true on it in its owner's stack and run "
        "`pulumi up`, then remove it there and run `pulumi up` again."
    )
    return ClaimTarget(f"the workload {own_name}", claim, f"{_RENAME} {take_over}", inspect)
