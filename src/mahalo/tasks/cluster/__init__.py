"""Clusters: a Student mixture by default, or cross-entropy clustering (Tabor and Spurek, 2014).

`driver` checks the options, and `sampled` draws the rows that shape the clusters. `student` or
`plain` gives the one mixture search its cost. `labelling` carries the result to all rows.
"""

from mahalo.tasks.cluster.driver import cluster
from mahalo.tasks.cluster.result import Clustering

__all__ = ["Clustering", "cluster"]
