"""The shapes of covariance. Each has a file, with the same verbs in the same order."""

from mahalo.covariance.base import ROTATIONS, Covariance, Family
from mahalo.covariance.diagonal import DIAGONAL, Diagonal
from mahalo.covariance.full import FULL, Full
from mahalo.covariance.spherical import SPHERICAL, Spherical
from mahalo.covariance.stack import Stack

# From the richest to the simplest.
FAMILIES: dict[str, Family] = {family.name: family for family in (FULL, DIAGONAL, SPHERICAL)}

__all__ = [
    "DIAGONAL",
    "FAMILIES",
    "FULL",
    "ROTATIONS",
    "SPHERICAL",
    "Covariance",
    "Diagonal",
    "Family",
    "Full",
    "Spherical",
    "Stack",
]
