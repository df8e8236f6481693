"""What Ray takes as a runtime environment."""

import keyword

from pulumi_ray.core.shapes import (
    ANYTHING,
    BOOLEAN,
    TEXT,
    Either,
    Leaf,
    ListOf,
    MapOf,
    Record,
    or_null,
)

# An environment has at most one of these.
INSTALLERS = ("pip", "uv", "conda")
# With one of these it has nothing else, but for BESIDE_IMAGE.
IMAGES = ("image_uri", "container")
BESIDE_IMAGE = ("config", "env_vars")

REMOTE_SCHEMES = ("https", "s3", "gs", "azure", "abfss", "file", "http")
# The schemes of a package that Ray has uploaded, and of a folder that every node has.
UPLOADED, ON_EVERY_NODE = "gcs", "local"
ARCHIVES = (".zip", ".tar.gz", ".tgz", ".tar.xz")
PACKAGE_ENDINGS = {"working_dir": ARCHIVES, "py_modules": (*ARCHIVES, ".whl")}
# Ray sets it while it installs packages, once the working_dir is unpacked.
WORKING_DIR_VARIABLE = "RAY_RUNTIME_ENV_CREATE_WORKING_DIR"


def _is_module(value: object) -> bool:
    words = value.strip().split(".") if isinstance(value, str) else [""]
    return all(word.isidentifier() and not keyword.iskeyword(word) for word in words)


def _is_timeout(value: object) -> bool:
    # KubeRay sends 600.0 as 600.
    return isinstance(value, int | float) and value % 1 == 0 and (value > 0 or value == -1)


_TEXTS = ListOf(TEXT)
_PROFILER = Either((TEXT, MapOf(ANYTHING)))

PIP = Record(
    {
        "packages": Either((TEXT, _TEXTS)),
        "pip_check": BOOLEAN,
        "pip_version": TEXT,
        "pip_install_options": _TEXTS,
    },
    required=["packages"],
    null_is_absent=False,
)
UV = Record(
    {"packages": _TEXTS, "uv_check": BOOLEAN, "uv_version": TEXT, "uv_pip_install_options": _TEXTS},
    required=["packages"],
    null_is_absent=False,
)
CONFIG = Record(
    {
        "setup_timeout_seconds": Leaf("a whole number above 0, or -1", _is_timeout),
        "eager_install": BOOLEAN,
        "log_files": or_null(_TEXTS),
    },
    null_is_absent=False,
    ignores_unknown=True,
)
RUNTIME_ENV = Record(
    {
        "working_dir": TEXT,
        "py_modules": _TEXTS,
        "excludes": _TEXTS,
        "pip": Either((TEXT, _TEXTS, PIP)),
        "uv": Either((TEXT, _TEXTS, UV)),
        "conda": Either((TEXT, MapOf(ANYTHING))),
        "env_vars": Either((Leaf("", lambda value: value in ([], "")), MapOf(TEXT))),
        "config": CONFIG,
        "image_uri": TEXT,
        "container": Record(
            {"image": TEXT, "worker_path": TEXT, "run_options": _TEXTS}, ignores_unknown=True
        ),
        "py_executable": TEXT,
        "worker_process_setup_hook": TEXT,
        "preload_modules": ListOf(Leaf("the name of a module", _is_module)),
        "java_jars": _TEXTS,
        **dict.fromkeys(("nsight", "_nsight", "rocprof_sys", "_rocprof_sys"), _PROFILER),
        **dict.fromkeys(("_ray_release", "_ray_commit", "_inject_current_ray"), ANYTHING),
    },
    ignores_unknown=True,  # any other key is left to a plugin
)
