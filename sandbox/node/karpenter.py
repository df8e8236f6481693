"""Karpenter on its simulated provider. Its nodes exist only in the API, as KWOK's do."""

import json
from pathlib import Path
from typing import Any

import yaml

from sandbox.kubernetes.control_plane import ControlPlane
from sandbox.kubernetes.waiting import await_ready

NODE_CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
# The CPUs, GiB and GPUs of each type that is on offer.
_TYPES = {
    "c6i.2xlarge": (8, 16, 0),
    "g6e.2xlarge": (8, 64, 1),
    "g6e.12xlarge": (48, 384, 4),
    "m6i.large": (2, 8, 0),
}


def start_karpenter(plane: ControlPlane, folder: Path) -> None:
    for file in sorted(folder.glob("crds/*.yaml")):
        crd = yaml.safe_load(file.read_text(encoding="utf-8"))
        await_ready(plane.client, plane.client.apply(crd), timeout=60)
    identity = {"apiVersion": f"{NODE_CLASS['group']}/v1alpha1", "kind": NODE_CLASS["kind"]}
    plane.client.apply(identity | {"metadata": {"name": NODE_CLASS["name"]}})
    types = plane.workdir / "instance-types.json"
    types.write_text(json.dumps([_instance_type(name, *size) for name, size in _TYPES.items()]))
    karpenter_flags = {"instance-types-file-path": types, "disable-leader-election": "true"}
    plane.run(folder / "karpenter", karpenter_flags, env={"KUBECONFIG": plane.kubeconfig})
    kwok_flags = {
        "kubeconfig": plane.kubeconfig,
        "config": ",".join(map(str, folder.glob("stages/*.yaml"))),
        "manage-nodes-with-annotation-selector": "kwok.x-k8s.io/node=fake",
        "node-lease-duration-seconds": 40,
        "cidr": "198.19.1.0/24",
    }
    plane.run(folder / "kwok", kwok_flags)


def _instance_type(name: str, cpus: int, gib: int, gpus: int) -> dict[str, Any]:
    """The provider takes labels, such as Auto Mode's, only as requirements of an offering."""
    labels = {
        "topology.kubernetes.io/zone": "eu-west-1a",
        "eks.amazonaws.com/instance-category": name[0],
        "eks.amazonaws.com/instance-generation": name[1],
        "eks.amazonaws.com/instance-gpu-manufacturer": "nvidia" if gpus else "none",
    }
    offerings = [
        {
            "Price": (cpus + 50 * gpus) * share,
            "Requirements": [
                {"key": key, "operator": "In", "values": [value]}
                for key, value in (labels | {"karpenter.sh/capacity-type": market}).items()
            ],
        }
        for market, share in (("on-demand", 1), ("spot", 0.3))
    ]
    resources = {"cpu": cpus, "memory": f"{gib}Gi", **({"nvidia.com/gpu": gpus} if gpus else {})}
    system = {"architecture": "amd64", "operatingSystems": ["linux"]}
    return {"name": name, "offerings": offerings, "resources": resources, **system}
