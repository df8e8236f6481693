"""The settings of Ray on EC2."""
