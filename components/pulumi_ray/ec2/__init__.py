"""Ray on EC2."""
