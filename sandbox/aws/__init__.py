"""moto on loopback, and a stand-in for Pulumi's AWS plugin over the real Terraform provider."""

# A subnet with this tag has no capacity for the instance type that is the tag's value.
SOLD_OUT = "sandbox:sold-out"
