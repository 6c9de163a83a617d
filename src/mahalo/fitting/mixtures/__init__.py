"""The one mixture engine, which outliers, clusters and classes share."""

from mahalo.fitting.mixtures.em import Design, MixtureFit, Start, improve

__all__ = ["Design", "MixtureFit", "Start", "improve"]
