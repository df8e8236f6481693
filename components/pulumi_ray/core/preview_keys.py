"""The names by which `diff` finds in a preview what the components have declared."""

TYPE_PREFIX = "ray:index:"
# Inputs of a component. They hold placeholders, so they are readable while others are unknown.
SETTINGS, CLUSTER_YAML_INPUT = "settings", "clusterYaml"
# The Lambda invocations that record an edit, wait for a head, stand for the workers in one subnet,
# and terminate a suspended cluster's instances. Each is an action, and the suffix of a name.
EDIT, READY, SUBNET, SUSPEND = "edit", "ready", "subnet", "suspend"
