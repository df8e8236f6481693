"""Tells a reviewer what a `pulumi preview --json` means for Ray."""
