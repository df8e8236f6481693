"""Which EC2 clusters start or stop sending logs, or keep them for another time."""

from collections.abc import Iterator

from pulumi_ray.diff import clusters
from pulumi_ray.diff.preview import Preview


def log_changes(preview: Preview) -> Iterator[str]:
    for cluster in clusters.ec2_changes(preview):
        old, new = (
            clusters.parsed(each).at("metadata", "logs", "retention_days").integer
            for each in (cluster.old_yaml, cluster.new_yaml)
        )
        if old and not new:
            yield f"{cluster.title} sends no more logs. Its log group stays."
        elif new and not old:
            later = " Workers that are running send none." if cluster.old_yaml else ""
            yield f"{cluster.title} sends logs to a new log group, for {new} days.{later}"
        elif old and new and old != new:
            lost = " **Older lines are deleted.**" if new < old else ""
            yield f"{cluster.title} keeps logs for {old} → {new} days.{lost}"
