"""Deploys what the stack file describes under `ray:environment`."""

import pulumi

from pulumi_ray import RayEnvironment

for name, value in RayEnvironment.from_config().outputs.items():
    pulumi.export(name, value)
