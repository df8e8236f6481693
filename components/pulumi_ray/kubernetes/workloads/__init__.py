"""RayClusters, RayJobs and RayServices."""
