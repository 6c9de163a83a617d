"""Whether the compiled form of the kernels is worth loading.

A process keeps an account of the time that it would have saved, and loads it once that time, with
the work in sight, repays the load. The account is kept from the sizes of the work, not by the
clock, so that it ignores other load.
"""

import os

# What a loop's first use costs, with its machine code on disk and without.
_LOAD_SECONDS, _COMPILE_SECONDS = 0.02, 2.0
_SWITCHED_OFF = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

# The seconds lost so far, and the most that they were expected to reach.
_lost = _foreseen = 0.0
# Whether a loop that has no machine code yet is compiled on the spot.
waits = False


class NotCompiled(Exception):
    """A loop has no machine code yet, so the portable form must do the work."""


def foresee(saving: float) -> None:
    """Announce work on which the compiled form would save so many seconds."""
    global _foreseen
    _foreseen = max(_foreseen, _lost + saving)


def is_repaid(saving: float) -> bool:
    """Whether to try the compiled form now, on work where it is `saving` so many seconds."""
    global _lost
    _lost += saving
    return max(_foreseen, _lost) >= _LOAD_SECONDS and not _SWITCHED_OFF


def repays_compiling() -> bool:
    return max(_foreseen, _lost) >= _COMPILE_SECONDS
