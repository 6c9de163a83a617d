import argparse
import importlib
import warnings
from pathlib import Path

from benchmarks import harness
from mahalo.rows.kernels import dispatch

USUAL = [
    "core",
    "shapes",
    "methods",
    "index",
    "serving",
    "gaps",
    "small_tables",
    "study_jobs",
    "adapters",
    "commands",
    "memory",
    "first_call",
]
ON_REQUEST = [
    "sweep",
    "command_sweep",
    "scaling",
    "dask_parquet",
    "gpu",
    "false_alarms",
    "rules",
    "quality",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", help=f"{USUAL} by default; also {ON_REQUEST}")
    parser.add_argument(
        "-k", default="", help="only the jobs whose name or input matches this pattern"
    )
    parser.add_argument("--data", type=Path, help="the folder of data sets that `quality` reads")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*USUAL, *ON_REQUEST}:
        parser.error(f"no such suite: {', '.join(unknown)}")
    if "quality" in arguments.suites and not (arguments.data and arguments.data.is_dir()):
        parser.error("quality needs --data, the folder that holds its data sets")
    warnings.simplefilter("ignore")
    harness.selection = arguments.k
    dispatch.load()
    print(harness.describe_machine())
    for suite in arguments.suites or USUAL:
        print(f"\n### {suite}\n")
        inputs = [arguments.data] if suite == "quality" else []
        importlib.import_module(f"benchmarks.{suite}").run(*inputs)


if __name__ == "__main__":
    main()
