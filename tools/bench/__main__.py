"""Usage: python -m tools.bench [NAME...]"""

import importlib
import sys

from sandbox import UnavailableError

for name in sys.argv[1:] or ["check", "growth", "preview", "boot", "charts"]:
    try:
        for ratio in importlib.import_module(f"tools.bench.{name}").measure():
            print(ratio, flush=True)
    except UnavailableError as error:
        print(f"{name}: not measured, since {error}")
