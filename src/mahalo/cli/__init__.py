"""The `mahalo` command."""

import gc
import signal
import sys


def main() -> None:
    """Run the command line."""
    # A polite kill unwinds as Ctrl-C does, so that temporary files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Importing makes no garbage, and looking for some takes a tenth of a small job.
    gc.set_threshold(200_000)
    try:
        from mahalo.cli.app import app

        app(prog_name="mahalo")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        gc.freeze()  # Or Python would look for garbage once more, on its way out.
