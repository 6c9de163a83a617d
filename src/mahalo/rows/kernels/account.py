"""Whether the compiled form of the kernels is worth loading.

It is, for work in sight that would save the time of the load. Small jobs add up in an account,
which is kept from the sizes of the work and not by the clock, so that it ignores other load.
"""

import os

# What a loop's first use costs, with its machine code on disk and without.
_LOAD_SECONDS, _COMPILE_SECONDS = 0.025, 2.0
_SWITCHED_OFF = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

# The seconds that the compiled form saves on all work so far, and on the largest job announced.
_saved = _foreseen = 0.0
# Whether a loop that has no machine code yet is compiled on the spot.
waits = False


class NotCompiled(Exception):
    """A loop has no machine code yet, so the portable form must do the work."""


def foresee(saving: float) -> None:
    """Announce work on which the compiled form would save so many seconds."""
    global _foreseen
    _foreseen = max(_foreseen, saving)


def is_repaid(saving: float) -> bool:
    """Whether to try the compiled form now, on work where it is `saving` so many seconds."""
    global _saved
    _saved += saving
    return _repays(_LOAD_SECONDS) and not _SWITCHED_OFF


def repays_compiling() -> bool:
    return _repays(_COMPILE_SECONDS)


def _repays(price: float) -> bool:
    # Past work only suggests that more will come, so it counts half.
    return max(_foreseen, _saved / 2) >= price
