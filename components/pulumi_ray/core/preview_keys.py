"""The names by which `diff` finds in a preview what the components have declared."""

TYPE_PREFIX = "ray:index:"
# Inputs of a component. They hold placeholders, so they are readable while others are unknown.
SETTINGS, CLUSTER_YAML_INPUT = "settings", "clusterYaml"
# The actions, and the last words in the names, of the invocations that note an edit, wait for a
# head, stand for the workers in one subnet, and end a suspended cluster's instances.
EDIT, READY, SUBNET, SUSPEND = "edit", "ready", "subnet", "suspend"
