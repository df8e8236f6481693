"""The settings of Ray on Kubernetes."""
