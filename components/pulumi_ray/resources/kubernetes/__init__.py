"""Components on pulumi-kubernetes."""
