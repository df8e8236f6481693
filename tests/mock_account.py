"""What is running in the AWS account, for Pulumi's mocks."""

import json
from dataclasses import dataclass, field


@dataclass
class Account:
    head_state: str = "running"
    heads: list[str] = field(default_factory=list)  # what a search by the cluster's tags finds
    status: dict | None = None  # what the head has reported
    rules: dict = field(default_factory=dict)  # of any security group, by id

    def __call__(self, function, asked):
        match function:
            case "getInstances" if asked["filters"][0]["name"] != "instance-id":
                return {"ids": self.heads}
            case "getInstances":
                return {"ids": ["i-1"] * (self.head_state in asked["instanceStateNames"])}
            case "getSecurityGroupRules":
                return {"ids": list(self.rules)}
            case "getSecurityGroupRule":
                return self.rules[asked["securityGroupRuleId"]]
        return {"body": json.dumps(self.status)} if self.status else ({}, [("key", "NoSuchKey")])
