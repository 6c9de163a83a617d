"""The kernels compiled by numba, for large NumPy inputs. Same interface as `portable`."""

from mahalo.rows.kernels.compiled.accumulation import accumulate
from mahalo.rows.kernels.compiled.mapping import project, squared_norms

__all__ = ["accumulate", "project", "squared_norms"]
