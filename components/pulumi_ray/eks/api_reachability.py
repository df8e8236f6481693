"""Whether the machine that runs Pulumi reaches a cluster's API, and if not, why."""

import asyncio
import ipaddress
import time
from collections.abc import Iterator
from shutil import which

import pulumi

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.public_ip import public_address
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.kubernetes.client.reads import ApiError, get_with_kubeconfig
from pulumi_ray.runtime.engine import in_thread
from pulumi_ray.runtime.reporting import UpdateError, report
from pulumi_ray.upstream import karpenter

# Access entries, a new `api_access` and Auto Mode's CRDs all take effect after EKS has answered.
TIMEOUT_SECONDS = 300

_UNAUTHORIZED = (401, 403)
_UNUSABLE = "The cluster's API cannot be used from here"


@rule("aws-cli-missing", mandatory=True)
def aws_cli_problems() -> Iterator[Problem]:
    """The AWS CLI is installed wherever Pulumi deploys a new cluster."""
    if not which("aws"):
        message = "The AWS CLI is not on PATH, and Pulumi logs in to the cluster with it."
        yield error((), message, "Install it, here and in CI.")


async def _excluded_address(spec: EksSpec) -> str | None:
    """Returns this machine's public address, if it is known to be outside `api_access`."""
    if not spec.public_ranges or not (address := await in_thread(public_address)):
        return None
    is_inside = any(address in ipaddress.ip_network(cidr) for cidr in spec.public_ranges)
    return None if is_inside else str(address)


async def warn_if_excluded(name: str, spec: EksSpec, endpoint: pulumi.Output[str]) -> None:
    """Warns if this machine will not reach a cluster that does not exist yet."""
    if not await endpoint.is_known() and (address := await _excluded_address(spec)):
        report(name, _will_be_unreachable(address))


@rule("eks-api-unreachable")
def _will_be_unreachable(address: str) -> Iterator[Problem]:
    """Before a cluster exists, its `api_access` holds this machine's public address."""
    yield warning(
        ("api_access",),
        f"No range holds this machine's address, {address}. An update from here would create the "
        "cluster, and then fail to reach it.",
        f"Add {address}/32, unless updates run elsewhere.",
    )


async def wait_until_reachable(name: str, spec: EksSpec, kubeconfig: str) -> None:
    """Retries, since the provider tries only once and names no cause. A preview only warns."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            path = f"/apis/{karpenter.API_VERSION}/nodepools?limit=1"
            await get_with_kubeconfig(kubeconfig, path)
            return
        except ApiError as failure:
            if pulumi.runtime.is_dry_run():
                report(name, _is_unreachable(failure, await _fix_for(spec, failure)))
                return
            if time.monotonic() >= deadline:
                fix = await _fix_for(spec, failure)
                raise UpdateError(f"{name}: {_UNUSABLE}: {failure}", fix) from None
            pulumi.log.info(f"Waiting for the cluster's API: {failure}", ephemeral=True)
            await asyncio.sleep(5)


@rule("eks-api-unreachable")
def _is_unreachable(failure: ApiError, fix: str) -> Iterator[Problem]:
    """Once it exists, a preview can use its API. An update that cannot always fails."""
    yield warning((), f"{_UNUSABLE}: {failure}", fix)


async def _fix_for(spec: EksSpec, failure: ApiError) -> str:
    if failure.status in _UNAUTHORIZED:
        return "Check that `aws sts get-caller-identity` names its creator or one of its admins."
    if failure.status:
        return "Check the cluster's health in the EKS console, and run this again."
    address = await _excluded_address(spec)
    missing = f"{address}/32" if address else "this machine's address"
    return f"Add {missing} to api_access. `pulumi up --skip-preview` applies that first."
