"""Components on pulumi-aws."""
