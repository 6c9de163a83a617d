"""The shapes of covariance. Each has a file, with the same verbs in the same order."""

from mahalo.covariance.base import ROTATIONS, Covariance, Family
from mahalo.covariance.diagonal import DIAGONAL, Diagonal
from mahalo.covariance.full import FULL, Full
from mahalo.covariance.low_rank import LOW_RANK, LowRank, LowRankFamily
from mahalo.covariance.spherical import SPHERICAL, Spherical
from mahalo.covariance.stack import Stack

# The paper's three, from the richest to the simplest. Each has a fixed number of parameters.
FAMILIES: dict[str, Family] = {family.name: family for family in (FULL, DIAGONAL, SPHERICAL)}
EVERY_FAMILY: dict[str, Family] = {**FAMILIES, LOW_RANK.name: LOW_RANK}

__all__ = [
    "DIAGONAL",
    "EVERY_FAMILY",
    "FAMILIES",
    "FULL",
    "LOW_RANK",
    "ROTATIONS",
    "SPHERICAL",
    "Covariance",
    "Diagonal",
    "Family",
    "Full",
    "LowRank",
    "LowRankFamily",
    "Spherical",
    "Stack",
]
