"""Cross-entropy clustering (Tabor and Spurek, 2014)."""

from mahalo.methods.cluster.driver import cluster
from mahalo.methods.cluster.result import Clustering

__all__ = ["Clustering", "cluster"]
