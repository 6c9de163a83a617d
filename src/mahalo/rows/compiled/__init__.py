"""The kernels compiled by numba, for large NumPy inputs. Same interface as `portable`."""

from mahalo.rows.compiled.mapping import project, squared_norms
from mahalo.rows.compiled.summing import accumulate

__all__ = ["accumulate", "project", "squared_norms"]
