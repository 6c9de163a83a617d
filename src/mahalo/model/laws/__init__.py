"""How large a squared distance gets by chance."""

from mahalo.model.laws.base import LOG_TWO_PI, Law
from mahalo.model.laws.empirical import EmpiricalLaw, Ranking
from mahalo.model.laws.gaussian import CHI_SQUARED, FittedRow, NewRow
from mahalo.model.laws.held_out import HeldOut
from mahalo.model.laws.predictive import Predictive
from mahalo.model.laws.student import Student

__all__ = [
    "CHI_SQUARED",
    "LOG_TWO_PI",
    "EmpiricalLaw",
    "FittedRow",
    "HeldOut",
    "Law",
    "NewRow",
    "Predictive",
    "Ranking",
    "Student",
]
