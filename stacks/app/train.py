"""Fits a line to some points, with one Ray task for each shard. Replace it with your own work."""

import ray

SHARDS = [[(x / 100, 3 * x / 100) for x in range(start, 100, 4)] for start in range(4)]


@ray.remote
def gradient(points: list[tuple[float, float]], slope: float) -> float:
    return sum(2 * x * (slope * x - y) for x, y in points) / len(points)


ray.init()
slope = 0.0
for _ in range(20):
    slope -= sum(ray.get([gradient.remote(shard, slope) for shard in SHARDS])) / len(SHARDS)
print(f"The slope is {slope:.2f}.")
