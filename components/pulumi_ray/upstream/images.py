"""What an image's name tells."""

import re

# Where a command starts in Ray's own images.
HOME = "/home/ray"
_RAY = re.compile(r"(?:^|/)ray(?:-ml|-llm)?(?::([\w.-]+))?(?:@.*)?$", re.ASCII)
# The parts of a tag after its version, in their order. Each may be left out.
_TAG_PARTS = (
    ("extra",),
    tuple(f"py3{minor}" for minor in range(6, 20)),
    ("cpu", "gpu", "tpu", "cu"),
    ("aarch64",),
)
# No image was built on these releases of CUDA.
_SKIPPED_CUDA = ("cu114", "cu119", "cu120", "cu122", "cu127")
_ARCHITECTURES = {"aarch64": "arm64", "arm64": "arm64", "amd64": "x86_64", "x86_64": "x86_64"}
_LAST_ML_IMAGE, _LAST_FOR_PYTHON_3_9 = (2, 49), (2, 51)


def is_ray(image: str) -> bool:
    """Whether the image is one of Ray's own, or a mirror of one."""
    return bool(_RAY.search(image))


def ray_version(image: str) -> str | None:
    match = re.match(r"2\.\d{1,4}\.\d{1,4}", _tag(image), re.ASCII)
    return match[0] if match else None


def python_version(image: str) -> str | None:
    match = re.search(r"-py3(\d\d?)\b", _tag(image), re.ASCII)
    return f"3.{match[1]}" if match else None


def published_name(image: str) -> str | None:
    """Returns ray, ray-ml or ray-llm, if the image comes straight from Ray's own repository."""
    owner, _, name = image.removeprefix("docker.io/").partition(":")[0].partition("/")
    return name if owner == "rayproject" and name in ("ray", "ray-ml", "ray-llm") else None


def why_unpublished(image: str) -> tuple[str, str] | None:
    """Returns why Ray's own repository lacks this image, and the fix."""
    name, tag = published_name(image), _tag(image)
    if not (name and tag) or "@" in image:
        return None
    version, *parts = tag.split("-")
    release = tuple(map(int, (ray_version(image) or "0.0").split(".")[:2]))
    if name == "ray-ml" and release > _LAST_ML_IMAGE:
        cause = "Ray stopped publishing ray-ml images at 2.50"
        return cause, "Use rayproject/ray, and install the libraries that you need."
    if name == "ray-llm" and {"cpu", "gpu"} & set(parts):
        cause = "the tags of ray-llm name a version of CUDA"
        return cause, "Look up the tag for your Ray. It is like 2.52.0-py311-cu128."
    if version.count(".") == 1 or version.startswith("v") or not _are_in_order(parts):
        cause = "Ray's tags are a whole version, then Python, then the platform"
        return cause, "Write it like 2.61.0-py312-gpu. For Arm, -aarch64 may follow."
    if skipped := [part for part in parts if part in _SKIPPED_CUDA]:
        return f"Ray builds no image for {skipped[0]}", "Use another, such as cu128."
    if release > _LAST_FOR_PYTHON_3_9 and python_version(image) in ("3.7", "3.8", "3.9"):
        return "this Ray needs Python 3.10 or later", "Use py312."
    return None


def _are_in_order(parts: list[str]) -> bool:
    remaining = iter(_TAG_PARTS)
    kinds = ("cu" if part[:2] == "cu" and part[2:].isdigit() else part for part in parts)
    return all(any(kind in choices for choices in remaining) for kind in kinds)


def architecture(image: str) -> str | None:
    """Returns arm64 or x86_64, if the name says that the image is for that one alone."""
    if published_name(image) == "ray-ml":
        return "x86_64"
    words = image.rpartition("/")[2].partition(":")[2].split("-")
    named = {_ARCHITECTURES[word] for word in words if word in _ARCHITECTURES}
    return named.pop() if len(named) == 1 else None


def lacks_wget(image: str) -> bool:
    """True for a known bare base image. A custom image may or may not have wget."""
    bare = r"(^|/)(python:[^/]*slim|ubuntu(:|$)|debian(:|$)|nvidia/cuda:|distroless/)"
    return bool(re.search(bare, image))


def _tag(image: str) -> str:
    match = _RAY.search(image)
    return (match[1] or "") if match else ""


def kuberay_version(image: str) -> str | None:
    """Returns the version in the name of an image of KubeRay's operator."""
    match = re.search(r"operator:v?(\d+\.\d+\.\d+)", image)
    return match[1] if match else None
