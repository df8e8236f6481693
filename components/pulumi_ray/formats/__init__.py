"""Read-only views of launcher YAML, manifests and shell commands, which accept any shape."""
