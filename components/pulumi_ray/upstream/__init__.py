"""What Ray, KubeRay, Volcano and AWS have fixed. Plain data, so that `check` starts fast."""
