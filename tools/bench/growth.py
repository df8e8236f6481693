"""What ten times the clusters costs, with Pulumi's mocks in place of its engine and providers."""

import multiprocessing
import time
import tracemalloc
from collections.abc import Iterator
from typing import Any

import pulumi

from pulumi_ray import RayEnvironment
from tools.bench import Ratio

_FEW, _MANY, _RUNS = 2, 20, 3


class _Mocks(pulumi.runtime.Mocks):
    def new_resource(self, args: pulumi.runtime.MockResourceArgs) -> tuple[str, dict[str, Any]]:
        fake_outputs = ("arn", "bucket", "name", "privateIp", "region")
        arn = {"arn": f"arn:aws:iam::123456789012:role/{args.name}"}
        return args.name, dict.fromkeys(fake_outputs, args.name) | arn | args.inputs

    def call(
        self, args: pulumi.runtime.MockCallArgs
    ) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        machine = {"defaultVcpus": 4, "memorySize": 16384, "supportedArchitectures": ["x86_64"]}
        zones = ["a", "b"]
        return {**machine, "names": zones, "locations": zones, "imageId": "ami-1"}, []


def _declare(name: str, count: int) -> None:
    names = [f"c{number}" for number in range(count)]
    on_ec2: Any = {"workers": {"cpu": {"instance_type": "c6i.large", "max": 4}}}
    on_kubernetes: Any = {"workers": {"cpu": {"max": 4}}}

    def program() -> None:
        RayEnvironment(
            name,
            ray_version="2.61.0",
            ec2={"clusters": dict.fromkeys(names, on_ec2)},
            kubernetes={"clusters": dict.fromkeys(names, on_kubernetes)},
        )

    run: Any = pulumi.runtime.test  # waits until every resource is registered
    run(program)()


def _cost(count: int, of_memory: bool) -> float:
    pulumi.runtime.set_mocks(_Mocks())
    # Otherwise the components would read the cluster of the ambient kubeconfig.
    pulumi.runtime.set_all_config({"kubernetes:renderYamlToDirectory": "unused"})
    _declare("warm-up", 1)  # imports are paid once, and would flatter the ratio
    if of_memory:
        tracemalloc.start()
    started = time.process_time()
    _declare("measured", count)
    return (
        tracemalloc.get_traced_memory()[1] / 2**20 if of_memory else time.process_time() - started
    )


def measure() -> Iterator[Ratio]:
    what = f"{2 * _MANY} clusters / {2 * _FEW}"
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        runs = [[fresh.apply(_cost, (n, False)) for n in (_MANY, _FEW)] for _ in range(_RUNS)]
        many, few = map(min, zip(*runs, strict=True))
        yield Ratio(f"CPU time, {what}", many, few, 11)
        many, few = (fresh.apply(_cost, (count, True)) for count in (_MANY, _FEW))
        yield Ratio(f"Peak memory, {what}", many, few, 11, "MiB")
