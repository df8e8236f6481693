"""A fake of EKS in Auto Mode, which moto lacks. Every cluster is the sandbox's API server."""

import os
import secrets
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from botocore import xform_name
from moto.core.models import DEFAULT_ACCOUNT_ID as ACCOUNT
from moto.ec2.models import ec2_backends
from moto.iam.models import iam_backends

from sandbox.aws.eks_api import EksError, Json
from sandbox.kubernetes.auto_mode import install_auto_mode
from sandbox.kubernetes.client import Client

VERSIONS = {"1.32": "EXTENDED_SUPPORT", "1.33": "EXTENDED_SUPPORT"} | dict.fromkeys(
    ("1.34", "1.35"), "STANDARD_SUPPORT"
)
_ACCESS_POLICY = "arn:aws:eks::aws:cluster-access-policy/"
_LOCK = threading.Lock()
_RESPONSES: dict[str, Json] = {}


@dataclass
class Cluster:
    described: Json
    interfaces: list[Any]
    entries: dict[str, Json] = field(default_factory=dict)  # by principal
    associations: dict[str, Json] = field(default_factory=dict)  # by id


CLUSTERS: dict[tuple[str, str], Cluster] = {}  # by region and name


def handle(region: str, operation: str, params: Json) -> Json:
    if not (method := getattr(_Region(region), xform_name(operation), None)):
        raise EksError("InvalidRequest", f"The sandbox has no stand-in for {operation}.")
    with _LOCK:
        # A call that is sent again, with its token, gets the same response.
        if (token := params.get("clientRequestToken")) and token not in _RESPONSES:
            _RESPONSES[token] = method(params)
        return (_RESPONSES[token] if token else method(params)) or {}


def _lookup(resources: dict[Any, Any], key: object) -> Any:
    if key not in resources:
        raise EksError("ResourceNotFound", f"There is no {key}.")
    return resources[key]


def _require(condition: object, message: str, kind: str = "InvalidParameter") -> None:
    if not condition:
        raise EksError(kind, message)


def _require_principal(arn: str, service: str = "") -> None:
    iam: Any = iam_backends[ACCOUNT]["aws"]
    known = {principal.arn: principal for principal in (*iam.roles.values(), *iam.users.values())}
    _require(arn in known, f"The principal {arn} is invalid.")
    trust = getattr(known[arn], "assume_role_policy_document", "")
    is_trusted = f'"{service}.amazonaws.com"' in trust and "sts:TagSession" in trust
    _require(not service or is_trusted, f"The trust policy of {arn} does not let {service} in.")


def _with_timestamps(params: Json, **more: object) -> Json:
    return params | {"createdAt": time.time(), "modifiedAt": time.time(), **more}


@dataclass
class _Region:
    """Each public method is an operation."""

    name: str

    def _cluster(self, params: Json) -> Cluster:
        name = params.get("clusterName") or params["name"]
        return _lookup(CLUSTERS, (self.name, name))  # type: ignore[no-any-return]

    def _arn(self, *parts: str) -> str:
        return f"arn:aws:eks:{self.name}:{ACCOUNT}:{'/'.join(parts)}"

    def describe_cluster_versions(self, params: Json) -> Json:
        versions = [
            {"clusterVersion": key, "versionStatus": status} for key, status in VERSIONS.items()
        ]
        return {"clusterVersions": versions}

    def create_cluster(self, params: Json) -> Json:
        name, vpc = params["name"], params["resourcesVpcConfig"]
        ec2 = ec2_backends[ACCOUNT][self.name]
        _require((self.name, name) not in CLUSTERS, f"{name} exists.", "ResourceInUse")
        _require(params.setdefault("version", max(VERSIONS)) in VERSIONS, "Unsupported version.")
        subnets = [ec2.get_subnet(subnet_id) for subnet_id in vpc["subnetIds"]]
        _require(len({subnet.availability_zone for subnet in subnets}) > 1, "Two zones are needed.")
        is_auto = _is_auto_mode(params)
        _require_principal(params["roleArn"], "eks" if is_auto else "")
        group = ec2.create_security_group(f"eks-cluster-sg-{name}", "EKS", subnets[0].vpc_id)
        groups = [group.id, *vpc.get("securityGroupIds", [])]
        interfaces = [
            ec2.create_network_interface(subnet, [], group_ids=groups) for subnet in subnets
        ]
        server = {"server": "https://127.0.0.1:9", "certificate-authority-data": ""}
        if (kubeconfig := Path(os.environ["SANDBOX_KUBECONFIG"])).exists():
            server = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]
            if is_auto:
                install_auto_mode(Client(str(kubeconfig)))
        assigned = {"vpcId": subnets[0].vpc_id, "clusterSecurityGroupId": group.id}
        described = _with_timestamps(
            params,
            arn=self._arn("cluster", name),
            status="ACTIVE",
            endpoint=server["server"],
            certificateAuthority={"data": server["certificate-authority-data"]},
            resourcesVpcConfig={"endpointPublicAccess": True, **vpc, **assigned},
            kubernetesNetworkConfig=params.get("kubernetesNetworkConfig", {})
            | {"ipFamily": "ipv4"},
            accessConfig={"authenticationMode": _mode(params)},
        )
        CLUSTERS[self.name, name] = Cluster(described, interfaces)
        return {"cluster": described}

    def describe_cluster(self, params: Json) -> Json:
        return {"cluster": self._cluster(params).described}

    def list_clusters(self, params: Json) -> Json:
        return {"clusters": [name for region, name in CLUSTERS if region == self.name]}

    def delete_cluster(self, params: Json) -> Json:
        cluster, ec2 = self._cluster(params), ec2_backends[ACCOUNT][self.name]
        for interface in cluster.interfaces:
            ec2.delete_network_interface(interface.id)
        group = cluster.described["resourcesVpcConfig"]["clusterSecurityGroupId"]
        ec2.delete_security_group(group_id=group)
        return {"cluster": CLUSTERS.pop((self.name, params["name"])).described}

    def update_cluster_config(self, params: Json) -> Json:
        described = self._cluster(params).described
        for key, value in params.items():
            described[key] = described.get(key, {}) | value if isinstance(value, dict) else value
        return self.describe_update(params)

    def update_cluster_version(self, params: Json) -> Json:
        step = int(params["version"][2:]) - int(self._cluster(params).described["version"][2:])
        _require(step == 1 and params["version"] in VERSIONS, "Unsupported version update.")
        return self.update_cluster_config(params)

    def describe_update(self, params: Json) -> Json:
        return {"update": {"id": "1", "status": "Successful"}}

    def describe_addon(self, params: Json) -> Json:
        raise EksError("ResourceNotFound", f"No addon: {params['addonName']}")

    def _tags(self, params: Json) -> Json:
        resources = {
            arn: resource
            for cluster in CLUSTERS.values()
            for resource in (
                cluster.described,
                *cluster.entries.values(),
                *cluster.associations.values(),
            )
            for arn in map(resource.get, ("arn", "accessEntryArn", "associationArn"))
        }
        return _lookup(resources, params["resourceArn"]).setdefault("tags", {})  # type: ignore[no-any-return]

    def tag_resource(self, params: Json) -> None:
        self._tags(params).update(params["tags"])

    def untag_resource(self, params: Json) -> None:
        for key in params["tagKeys"]:
            self._tags(params).pop(key, None)

    def _entry(self, params: Json) -> Json:
        return _lookup(self._cluster(params).entries, params["principalArn"])  # type: ignore[no-any-return]

    def create_access_entry(self, params: Json) -> Json:
        cluster, principal = self._cluster(params), params["principalArn"]
        _require(
            "API" in _mode(cluster.described),
            "The cluster has no access entries.",
            "InvalidRequest",
        )
        _require(principal not in cluster.entries, f"{principal} has an entry.", "ResourceInUse")
        _require_principal(principal)
        arn = self._arn("access-entry", params["clusterName"], secrets.token_hex(8))
        cluster.entries[principal] = _with_timestamps(params, accessEntryArn=arn, policies={})
        return self.describe_access_entry(params)

    def describe_access_entry(self, params: Json) -> Json:
        return {"accessEntry": {"username": params["principalArn"]} | self._entry(params)}

    def list_access_entries(self, params: Json) -> Json:
        return {"accessEntries": list(self._cluster(params).entries)}

    def delete_access_entry(self, params: Json) -> None:
        del self._cluster(params).entries[self._entry(params)["principalArn"]]

    def associate_access_policy(self, params: Json) -> Json:
        _require(params["policyArn"].startswith(_ACCESS_POLICY), "That is no access policy.")
        self._entry(params)["policies"][params["policyArn"]] = _with_timestamps(params)
        return params | {"associatedAccessPolicy": params}

    def list_associated_access_policies(self, params: Json) -> Json:
        return params | {"associatedAccessPolicies": [*self._entry(params)["policies"].values()]}

    def disassociate_access_policy(self, params: Json) -> None:
        self._entry(params)["policies"].pop(params["policyArn"], None)

    def create_pod_identity_association(self, params: Json) -> Json:
        cluster, place = self._cluster(params), ("namespace", "serviceAccount")
        taken = [[*map(association.get, place)] for association in cluster.associations.values()]
        _require(
            [*map(params.get, place)] not in taken,
            "The service account has an association.",
            "ResourceInUse",
        )
        _require_principal(params["roleArn"], "pods.eks")
        identity = f"a-{secrets.token_hex(8)}"
        arn = self._arn("podidentityassociation", params["clusterName"], identity)
        cluster.associations[identity] = _with_timestamps(
            params, associationId=identity, associationArn=arn
        )
        return {"association": cluster.associations[identity]}

    def describe_pod_identity_association(self, params: Json) -> Json:
        return {"association": _lookup(self._cluster(params).associations, params["associationId"])}

    def list_pod_identity_associations(self, params: Json) -> Json:
        return {"associations": list(self._cluster(params).associations.values())}

    def delete_pod_identity_association(self, params: Json) -> Json:
        response = self.describe_pod_identity_association(params)
        del self._cluster(params).associations[params["associationId"]]
        return response


def _mode(cluster: Json) -> str:
    return str(cluster.get("accessConfig", {}).get("authenticationMode", "CONFIG_MAP"))


def _is_auto_mode(params: Json) -> bool:
    parts = (
        params.get("computeConfig", {}),
        params.get("kubernetesNetworkConfig", {}).get("elasticLoadBalancing", {}),
        params.get("storageConfig", {}).get("blockStorage", {}),
    )
    on = {bool(part.get("enabled")) for part in parts}
    _require(len(on) == 1, "Compute, load balancing and storage are all on, or all off.")
    is_bare = params.get("bootstrapSelfManagedAddons") is False and "API" in _mode(params)
    _require(on == {False} or is_bare, "Auto Mode takes access entries, and no default add-ons.")
    return on == {True}
