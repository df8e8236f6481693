"""Instances that really boot: systemd, cloud-init and sshd, in namespaces with no way out."""

from sandbox.hosts.fleet import Hosts, booting_hosts
from sandbox.hosts.network import CannotBoot, check_machine

__all__ = ["CannotBoot", "Hosts", "booting_hosts", "check_machine"]
