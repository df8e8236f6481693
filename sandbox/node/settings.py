"""The node's addresses, and the files that its programs are configured with."""

import json
from pathlib import Path

from sandbox.kubernetes.control_plane import CONTEXT, ControlPlane
from sandbox.node.images import PAUSE

# From a range that is set aside for tests.
ADDRESS, PODS, SERVICES = "198.18.0.1", "198.19.0.0/24", "198.19.128.0/20"
API_NAMES = (ADDRESS, "198.19.128.1", "kubernetes.default", "kubernetes.default.svc")
NAME, CPUS = "node", 32

# A machine with hybrid cgroups gives cgroup v2 no controllers, so no limit is enforced.
_CONTAINERD = """\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {{ bin_dir = {plugins}, conf_dir = {networks} }}
"""
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "isGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0"}]},
        }
    ],
}
_COREDNS = """\
.:53 {{
  bind {address}
  kubernetes cluster.local in-addr.arpa {{
    kubeconfig {kubeconfig} {context}
    pods insecure
    ttl 1
  }}
}}
"""
_CRITICAL = ["system-cluster-critical", "system-node-critical"]
# As on GKE, a critical pod is refused unless a quota in its namespace covers it.
_ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [
        {
            "name": "ResourceQuota",
            "configuration": {
                "apiVersion": "apiserver.config.k8s.io/v1",
                "kind": "ResourceQuotaConfiguration",
                "limitedResources": [
                    {
                        "resource": "pods",
                        "matchScopes": [
                            {"scopeName": "PriorityClass", "operator": "In", "values": _CRITICAL}
                        ],
                    }
                ],
            },
        }
    ],
}


def write_settings(plane: ControlPlane, packages: Path) -> Path:
    """Write each program's configuration under the program's name, and return the folder."""
    folder = plane.workdir / "settings"
    folder.mkdir()
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": str(plane.authority)}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "evictionHard": {},
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "volumePluginDir": "/var/lib/volume-plugins",
    }
    files = {
        "containerd": _CONTAINERD.format(
            pause=PAUSE,
            plugins=json.dumps(str(packages / "usr/lib/cni")),
            networks=json.dumps(str(folder)),
        ),
        "pods.conflist": json.dumps(_NETWORK),
        "coredns": _COREDNS.format(address=ADDRESS, kubeconfig=plane.kubeconfig, context=CONTEXT),
        "kube-apiserver": json.dumps(_ADMISSION),
        "kubelet": json.dumps(kubelet),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder
