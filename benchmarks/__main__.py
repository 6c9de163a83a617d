import argparse
import importlib
import warnings

from benchmarks import harness

USUAL = ["core", "methods", "adapters", "commands"]
ON_REQUEST = [
    "sweep",
    "command_sweep",
    "scaling",
    "first_call",
    "dask_parquet",
    "gpu",
    "false_alarms",
    "rules",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", help=f"{USUAL} by default; also {ON_REQUEST}")
    parser.add_argument(
        "-k", default="", help="only the jobs whose name or input matches this pattern"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*USUAL, *ON_REQUEST}:
        parser.error(f"no such suite: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    harness.selection = arguments.k
    print(harness.describe_machine())
    for suite in arguments.suites or USUAL:
        print(f"\n### {suite}\n")
        importlib.import_module(f"benchmarks.{suite}").run()


if __name__ == "__main__":
    main()
