"""What an image's name tells."""

import re

# Where a command starts in Ray's own images.
HOME = "/home/ray"
_RAY = re.compile(r"(?:^|/)ray(?:-ml|-llm)?(?::([\w.-]+))?(?:@.*)?$", re.ASCII)


def is_ray(image: str) -> bool:
    """One of Ray's own images, or a mirror of one."""
    return bool(_RAY.search(image))


def ray_version(image: str) -> str | None:
    found = re.match(r"2\.\d{1,4}\.\d{1,4}", _tag(image), re.ASCII)
    return found[0] if found else None


def python_version(image: str) -> str | None:
    found = re.search(r"-py3(\d\d?)\b", _tag(image), re.ASCII)
    return f"3.{found[1]}" if found else None


def lacks_wget(image: str) -> bool:
    """Known for a bare base image. Of anyone's own image nothing can be said."""
    bare = r"(^|/)(python:[^/]*slim|ubuntu(:|$)|debian(:|$)|nvidia/cuda:|distroless/)"
    return bool(re.search(bare, image))


def _tag(image: str) -> str:
    found = _RAY.search(image)
    return (found[1] or "") if found else ""
