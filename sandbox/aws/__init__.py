"""moto on loopback, and a stand-in for Pulumi's AWS plugin over the real Terraform provider."""

# A subnet with this tag has no capacity for the instance type that is the tag's value.
SOLD_OUT = "sandbox:sold-out"
# In a subnet with this tag, the instance type that is the tag's value is over its vCPU quota.
OVER_QUOTA = "sandbox:over-quota"
# In a subnet with this tag, a policy denies launches of the instance type that is the tag's value.
FORBIDDEN = "sandbox:forbidden"
# An access key that is this, and then an action of EC2 or IAM, is denied that action.
DENIED = "denied-"
# Where the API server asks who holds a token of EKS.
LOGIN_PATH = "/sandbox/eks-login"
