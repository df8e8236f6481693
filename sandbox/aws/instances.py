"""Makes moto launch, list and show instances as a Ray head expects of EC2."""

import base64
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from moto.core.responses import ActionResult
from moto.core.utils import utcnow
from moto.ec2 import utils
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from sandbox.aws.patching import patches

_CONSOLE_LIMIT = 65536


def install(consoles: Path) -> None:
    @patches(EC2Response, "get_console_output")
    def _show_console(_: Any, self: Any) -> Any:
        instance = self.ec2_backend.get_instance(self._get_param("InstanceId"))
        response = {"InstanceId": instance.id, "Timestamp": utcnow()}
        if (file := consoles / instance.id).exists():
            response["Output"] = base64.b64encode(file.read_bytes()[-_CONSOLE_LIMIT:]).decode()
        return ActionResult(response)

    @patches(EC2Response, "run_instances")
    def _launch_all(original: Any, self: Any) -> Any:
        # Ray asks for between one and all that it needs, and moto would launch one.
        self.params["MinCount"] = self._get_param("MaxCount", 1)
        _number_interfaces(self._get_param("NetworkInterfaces", []))
        response = original(self)
        if profile := self._get_param("IamInstanceProfile"):
            for instance in response.result.instances[1:]:
                self.ec2_backend.associate_iam_instance_profile(
                    instance.id, profile.get("Name"), profile.get("Arn")
                )
        return response

    matches_exactly = utils.instance_value_in_filter_values

    def matches(value: Any, patterns: Any) -> bool:
        if isinstance(value, str):
            return any(fnmatchcase(value, pattern.replace("[", "[[]")) for pattern in patterns)
        return matches_exactly(value, patterns)

    setattr(utils, "instance_value_in_filter_values", matches)  # noqa: B010


def _number_interfaces(interfaces: list[dict[str, Any]]) -> None:
    """moto knows one network card, and would lose interfaces that share a device index."""

    def slot(interface: dict[str, Any]) -> tuple[int, int]:
        return interface.get("NetworkCardIndex", 0), interface.get("DeviceIndex", 0)

    slots = list(map(slot, interfaces))
    if len(set(slots)) < len(slots):
        message = "Each network interface requires a unique device index."
        raise EC2ClientError("InvalidParameterValue", message)
    if any(card for card, _ in slots):
        for index, interface in enumerate(sorted(interfaces, key=slot)):
            interface["DeviceIndex"] = index
