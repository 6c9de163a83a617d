"""The one mixture engine and search, which all tasks share."""

from mahalo.fitting.mixtures.em import Design, MixtureFit, Start, improve
from mahalo.fitting.mixtures.search import Effort, Search
from mahalo.fitting.mixtures.starts import bisect

__all__ = ["Design", "Effort", "MixtureFit", "Search", "Start", "bisect", "improve"]
