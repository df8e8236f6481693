"""The names by which `diff` finds in a preview what the components have declared."""

TYPE_PREFIX = "ray:index:"
# Inputs of a component. They hold placeholders, so they are readable while others are unknown.
SETTINGS, CLUSTER_YAML_INPUT = "settings", "clusterYaml"
# The last word in the name of the invocation that waits for a head.
READY = "ready"
# The action of the invocations that each stand for the workers in one subnet.
SUBNET = "subnet"
