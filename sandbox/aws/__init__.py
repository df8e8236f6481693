"""moto on loopback, and a stand-in for Pulumi's AWS plugin over the real Terraform provider."""
