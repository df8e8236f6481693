"""What an image's name tells."""

import re

# Where a command starts in Ray's own images.
HOME = "/home/ray"
_RAY = re.compile(r"(?:^|/)ray(?:-ml|-llm)?(?::([\w.-]+))?(?:@.*)?$", re.ASCII)


def is_ray(image: str) -> bool:
    """Whether the image is one of Ray's own, or a mirror of one."""
    return bool(_RAY.search(image))


def ray_version(image: str) -> str | None:
    match = re.match(r"2\.\d{1,4}\.\d{1,4}", _tag(image), re.ASCII)
    return match[0] if match else None


def python_version(image: str) -> str | None:
    match = re.search(r"-py3(\d\d?)\b", _tag(image), re.ASCII)
    return f"3.{match[1]}" if match else None


def lacks_wget(image: str) -> bool:
    """True for a known bare base image. A custom image may or may not have wget."""
    bare = r"(^|/)(python:[^/]*slim|ubuntu(:|$)|debian(:|$)|nvidia/cuda:|distroless/)"
    return bool(re.search(bare, image))


def _tag(image: str) -> str:
    match = _RAY.search(image)
    return (match[1] or "") if match else ""
