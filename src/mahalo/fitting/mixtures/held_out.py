"""The laws that rows show when they are measured by a mixture that was fitted without them."""

from mahalo.model.laws.empirical import Ranking, log_densities, student_law

__all__ = ["log_densities", "ranking", "student_law"]
ranking = Ranking.of
