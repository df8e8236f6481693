"""The options of `pip install`, as far as the rules need them."""

ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# These name a requirements file, and these another place to find packages.
FILE_OPTIONS = ("-r", "--requirement", "-c", "--constraint")
SOURCE_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
# Options with a value that a requirements file may hold too. Each applies to the whole file.
VALUED = (
    *FILE_OPTIONS,
    *SOURCE_OPTIONS,
    *("-e", "--editable", "--no-binary", "--only-binary", "--trusted-host", "--use-feature"),
)
# Switches that a requirements file may not hold.
COMMAND_LINE_ONLY = (
    *("-U", "--upgrade", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--user"),
    *("--force-reinstall", "-I", "--ignore-installed", "-q", "--quiet", "-v", "--verbose"),
    *("--break-system-packages", "--no-compile", "--disable-pip-version-check"),
)
SWITCHES = (*COMMAND_LINE_ONLY, "--pre", "--no-index", "--prefer-binary", "--require-hashes")
