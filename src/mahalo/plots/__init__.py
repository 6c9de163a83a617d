"""Figures. Each draws on `ax`, or on a new pyplot figure, and returns the axes.

Large data is drawn from an even sample, and the figure says so. Gaussians and distances always
come from all rows.
"""

from mahalo.plots.bending import warps
from mahalo.plots.cells import cell_map
from mahalo.plots.changing import changes
from mahalo.plots.control import control
from mahalo.plots.diagnostics import contributions, quantiles, robust_distances
from mahalo.plots.ellipsoids import ellipses, pairs
from mahalo.plots.matching import balance
from mahalo.plots.mixtures import groups
from mahalo.plots.rescaling import comparison, rescalings
from mahalo.plots.subspace import subspace_distances

__all__ = [
    "balance",
    "cell_map",
    "changes",
    "comparison",
    "contributions",
    "control",
    "ellipses",
    "groups",
    "pairs",
    "quantiles",
    "rescalings",
    "robust_distances",
    "subspace_distances",
    "warps",
]
