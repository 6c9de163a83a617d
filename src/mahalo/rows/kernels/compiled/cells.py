"""The compiled loops of `check` and `impute`. Nothing portable is quick enough to stand in."""

import numpy as np

from mahalo.rows.arrays import DOUBLE, Floats
from mahalo.rows.kernels.compiled.loop import Loop
from mahalo.rows.kernels.compiled.memory import aligned_zeros

# So many mixtures are worked on at once. They lie along the last axis of each array.
MEMBERS = 8
# The degrees of freedom of a number's law within a component. An even number has closed forms.
TAIL_FREEDOM = 10

accumulate, opine = Loop("cells.accumulate", waits=True), Loop("cells.opine", waits=True)
_invert = Loop("cells.invert", waits=True)


def room(*shape: int) -> Floats:
    """Zeros of this shape for each member."""
    return aligned_zeros((*shape, MEMBERS), DOUBLE)


def inverses(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses and ln det of positive definite matrices of shape (..., w, w, members)."""
    out, pivots = room(*matrices.shape[:-1]), room(*matrices.shape[:-2])
    out[...] = matrices
    _invert(out.reshape(-1, *out.shape[-3:]), pivots.reshape(-1, *pivots.shape[-2:]))
    return np.negative(out, out=out), -np.log(pivots).sum(axis=-2)
