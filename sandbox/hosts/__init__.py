"""Instances that really boot: systemd, cloud-init and sshd, in namespaces with no way out."""

from sandbox.hosts.fleet import Hosts, booting_hosts

__all__ = ["Hosts", "booting_hosts"]
