"""Fits a launch to its capacity reservation, whose kind and zone its id does not tell."""

from typing import Any

from .metadata import ClusterConfig
from .starts import RESERVATION_NOT_ACTIVE

_NOT_YET = ("assessing", "delayed", "payment-pending", "pending", "scheduled")


class Unusable(Exception):
    """With the attributes of the error that Ray raises for a launch that EC2 refuses."""

    def __init__(self, category: str, description: str) -> None:
        super().__init__(description)
        self.category, self.description = category, description


def fitted(ec2: Any, launch: ClusterConfig, reservation_id: str) -> ClusterConfig:
    found = ec2.describe_capacity_reservations(CapacityReservationIds=[reservation_id])
    (reservation,) = found["CapacityReservations"]
    _check_type(reservation, launch["InstanceType"])
    subnets = _in_its_zone(ec2, reservation, launch["SubnetIds"])
    _check_state(reservation)

    launch = launch | {"SubnetIds": subnets}
    if interfaces := launch.get("NetworkInterfaces"):
        launch["NetworkInterfaces"] = [each | {"SubnetId": subnets[0]} for each in interfaces]
    if market := _market(reservation):
        launch["InstanceMarketOptions"] = {"MarketType": market}
    if placement := _placement(reservation):
        launch["Placement"] = launch.get("Placement", {}) | placement
    return launch


def _check_type(reservation: ClusterConfig, wanted: str) -> None:
    if (held := reservation["InstanceType"]) != wanted:
        raise Unusable(
            "ReservationMismatch",
            f"{reservation['CapacityReservationId']} is for {held}, and this group launches "
            f"{wanted}. Set instance_type: {held}, or name another reservation.",
        )


def _in_its_zone(ec2: Any, reservation: ClusterConfig, subnet_ids: list[str]) -> list[str]:
    # A shared reservation's zone may have another name in its owner's account.
    key = "AvailabilityZoneId" if reservation.get("AvailabilityZoneId") else "AvailabilityZone"
    subnets = ec2.describe_subnets(SubnetIds=subnet_ids)["Subnets"]
    if inside := {each["SubnetId"] for each in subnets if each[key] == reservation[key]}:
        return [each for each in subnet_ids if each in inside]
    zones = ", ".join(sorted({each["AvailabilityZone"] for each in subnets}))
    raise Unusable(
        "ReservationMismatch",
        f"{reservation['CapacityReservationId']} is in {reservation['AvailabilityZone']}, and this "
        f"group's subnets are in {zones}. Add that zone to the network's zones, or name a subnet "
        "there under the group's subnet_ids.",
    )


def _check_state(reservation: ClusterConfig) -> None:
    name, state = reservation["CapacityReservationId"], reservation["State"]
    if state in _NOT_YET:
        start = reservation.get("StartDate")
        when = f" It starts at {start:%Y-%m-%d %H:%M %Z}." if start else ""
        raise Unusable(RESERVATION_NOT_ACTIVE, f"{name} is {state}.{when}")
    if state != "active":
        raise Unusable("ReservationEnded", f"{name} is {state}. Name another, or remove it.")


def _market(reservation: ClusterConfig) -> str | None:
    if reservation.get("ReservationType") == "capacity-block":
        return "capacity-block"
    return "interruptible-capacity-reservation" if reservation.get("Interruptible") else None


def _placement(reservation: ClusterConfig) -> ClusterConfig:
    placement = {}
    if arn := reservation.get("PlacementGroupArn"):
        placement["GroupName"] = arn.partition(":placement-group/")[2]
    if reservation.get("Tenancy") == "dedicated":
        placement["Tenancy"] = "dedicated"
    return placement
