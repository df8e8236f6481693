"""What every component needs from Pulumi: options, Outputs, the state, and reporting."""
