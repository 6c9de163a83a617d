"""How right the defaults are on real tables. Each module here that defines `run` is one part."""

import importlib
import pkgutil

from benchmarks import harness


def run(folder):
    for found in pkgutil.iter_modules(__path__):
        if not harness.wanted(found.name):
            continue
        part = importlib.import_module(f"{__name__}.{found.name}")
        if hasattr(part, "run"):
            print(f"#### {found.name}\n")
            part.run(folder)
            print()
