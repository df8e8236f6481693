"""What EKS, ACM, Route 53 and STS compute and answer, for Pulumi's mocks."""

from collections.abc import Callable
from dataclasses import dataclass, field

IAM = "arn:aws:iam::123456789012"


def computed(kind, inputs):
    match kind:
        case "Cluster":
            group = {"clusterSecurityGroupId": "sg-0c1"}
            return {
                "endpoint": "https://api.invalid",
                "certificateAuthority": {"data": "Q0E="},
                "vpcConfig": inputs["vpcConfig"] | group,
            }
        case "Certificate":
            name = f"_proof.{inputs['domainName']}."
            challenge = {"resourceRecordName": name, "resourceRecordValue": "_acm.invalid."}
            return {"domainValidationOptions": [challenge]}
        case "Record":
            return {"fqdn": inputs["name"]}
    return {}


def identifier(kind, outputs):
    """The provider's id for a resource, where that is no random one."""
    match kind:
        case "Cluster" | "InstanceProfile" | "Role":
            return outputs["name"]
        case "Bucket":
            return outputs["bucket"]
        case "Certificate":
            return outputs["arn"]
        case "AccessEntry":
            return f"{outputs.get('clusterName')}:{outputs.get('principalArn')}"
        case "Record":
            return f"{outputs.get('zoneId')}_{outputs['name']}_{outputs['type']}"
    return None


@dataclass
class Eks:
    caller: str = f"{IAM}:role/deploy"
    versions: dict[str, str] = field(
        default_factory=lambda: (
            {"1.32": "EXTENDED_SUPPORT"}
            | dict.fromkeys(("1.34", "1.35", "1.36"), "STANDARD_SUPPORT")
        )
    )
    running: dict | None = None  # what is said of the cluster that the program would create
    has_agent: bool = True  # of the existing cluster, which is named prod
    is_auto: bool = False
    existing: tuple[str, str] = ("prod", "vpc-0f")  # that cluster's name and VPC
    entries: tuple[str, ...] = ()  # the principals that have an access entry
    records: tuple[dict, ...] = ()  # in the hosted zone
    has_cli: bool = True  # of this machine
    own_address: Callable = field(default_factory=lambda: lambda: None)

    def __call__(self, function, asked):
        match function:
            case "getCallerIdentity":
                arn = "arn:aws:sts::123456789012:assumed-role/any/session"
                return {"arn": arn, "accountId": "123456789012"}
            case "getSessionContext":
                return {"issuerArn": self.caller}
            case "getClusterVersions":
                offers = self.versions.items()
                return {
                    "clusterVersions": [
                        {"clusterVersion": v, "versionStatus": s} for v, s in offers
                    ]
                }
            case "getCluster" if asked["name"] == self.existing[0]:
                return {
                    "name": asked["name"],
                    "vpcConfig": {"vpcId": self.existing[1]},
                    "region": "eu-west-1",
                    "endpoint": "https://prod.invalid",
                    "arn": "arn:aws:eks:eu-west-1:123456789012:cluster/prod",
                    "certificateAuthorities": [{"data": "Q0E="}],
                    "computeConfigs": [{"enabled": self.is_auto}],
                }
            case "getCluster":
                return self.running or ({}, [("name", "couldn't find resource")])
            case "getAddon":
                return {"id": "agent"} if self.has_agent else ({}, [("", "couldn't find resource")])
            case "getAccessEntry" if asked["principalArn"] in self.entries:
                return {"type": "STANDARD"}
            case "getAccessEntry":
                return {}, [("", "couldn't find resource")]
            case "getRecords":
                return {"resourceRecordSets": list(self.records)}
            case "getVpc":
                return {"cidrBlock": "172.31.0.0/16"}
            case "getZone" if asked["name"] == "example.com":
                return {"zoneId": "Z1"}
            case "getZone":
                return {}, [("name", "no matching Route 53 Hosted Zone found")]
            case "getHostedZoneId":
                return {"id": "Z2"}
        raise NotImplementedError(function)
