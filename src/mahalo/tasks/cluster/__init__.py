"""Clusters: a Student mixture by default, or cross-entropy clustering (Tabor and Spurek, 2014).

`driver` checks the options and draws a `pool` of rows. `student` or `plain` turns some of them into
`points`, and runs the one `search` by its own cost. `labelling` carries the result to all rows.
"""

from mahalo.tasks.cluster.driver import cluster
from mahalo.tasks.cluster.result import Clustering

__all__ = ["Clustering", "cluster"]
