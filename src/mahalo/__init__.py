"""Fit Gaussians to tables and use them as coordinate systems."""

import importlib
from typing import TYPE_CHECKING

from mahalo.errors import DataError, DataWarning
from mahalo.methods.comparison import Comparison, compare
from mahalo.methods.fitting import fit
from mahalo.model.gaussian import Gaussian
from mahalo.model.mixture import Mixture
from mahalo.model.neighbours.index import NeighborIndex
from mahalo.moments.moments import Moments

if TYPE_CHECKING:
    from mahalo import plots
    from mahalo.estimators.classifier import GaussianClassifier
    from mahalo.estimators.clusterer import CrossEntropyClustering
    from mahalo.estimators.detector import OutlierDetector
    from mahalo.estimators.rescaler import Rescaler
    from mahalo.files.saved import load, save
    from mahalo.methods.classify import fit_classifier
    from mahalo.methods.cluster import Clustering, cluster
    from mahalo.methods.outliers import Episode, OutlierModel, Outliers, outliers
    from mahalo.methods.pairs import Pairs, match_pairs
    from mahalo.methods.rolling import rolling_distance
    from mahalo.methods.stacking import fit_stack
    from mahalo.model.gaussian_stack import GaussianStack

# These load on first use, so that a job pays only for the libraries that it needs.
_HOMES = {
    "Clustering": "methods.cluster",
    "cluster": "methods.cluster",
    "Episode": "methods.outliers",
    "OutlierModel": "methods.outliers",
    "Outliers": "methods.outliers",
    "outliers": "methods.outliers",
    "Pairs": "methods.pairs",
    "match_pairs": "methods.pairs",
    "rolling_distance": "methods.rolling",
    "fit_stack": "methods.stacking",
    "GaussianStack": "model.gaussian_stack",
    "fit_classifier": "methods.classify",
    "CrossEntropyClustering": "estimators.clusterer",
    "GaussianClassifier": "estimators.classifier",
    "OutlierDetector": "estimators.detector",
    "Rescaler": "estimators.rescaler",
    "load": "files.saved",
    "save": "files.saved",
    "plots": "plots",
}

__all__ = [
    "Clustering",
    "Comparison",
    "CrossEntropyClustering",
    "DataError",
    "DataWarning",
    "Episode",
    "Gaussian",
    "GaussianClassifier",
    "GaussianStack",
    "Mixture",
    "Moments",
    "NeighborIndex",
    "OutlierDetector",
    "OutlierModel",
    "Outliers",
    "Pairs",
    "Rescaler",
    "cluster",
    "compare",
    "fit",
    "fit_classifier",
    "fit_stack",
    "load",
    "match_pairs",
    "outliers",
    "plots",
    "rolling_distance",
    "save",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'mahalo' has no attribute {name!r}")
        module = importlib.import_module(f"mahalo.{_HOMES[name]}")
        globals()[name] = module if _HOMES[name] == name else getattr(module, name)
        return globals()[name]
