"""An EKS cluster in Auto Mode, and what AWS does for the workloads on it."""
