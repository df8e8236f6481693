"""Unpacks a zip archive into a folder. `python -m zipfile` would lose the executable bit."""

import sys
import zipfile
from pathlib import Path

with zipfile.ZipFile(sys.argv[1]) as archive:
    for entry in archive.infolist():
        Path(archive.extract(entry, sys.argv[2])).chmod(entry.external_attr >> 16 & 0o777)
