"""Fit Gaussians to tables and use them as coordinate systems."""

import importlib
from typing import TYPE_CHECKING

from mahalo.errors import DataError, DataWarning
from mahalo.model.findings import Finding
from mahalo.model.gaussian import Gaussian
from mahalo.model.mixture import Mixture
from mahalo.model.neighbours.index import NeighborIndex
from mahalo.moments.moments import Moments
from mahalo.tasks.comparison import Comparison, compare
from mahalo.tasks.fit import fit

if TYPE_CHECKING:
    from mahalo import plots
    from mahalo.estimators.classifier import GaussianClassifier
    from mahalo.estimators.clusterer import CrossEntropyClustering
    from mahalo.estimators.detector import OutlierDetector
    from mahalo.estimators.imputer import Imputer
    from mahalo.estimators.rescaler import Rescaler
    from mahalo.files.saved import load, save
    from mahalo.model.gaussian_stack import GaussianStack
    from mahalo.tasks.cells import CellModel, Check, Imputation, check, impute
    from mahalo.tasks.classify import fit_classifier
    from mahalo.tasks.cluster import Clustering, cluster
    from mahalo.tasks.difference import Difference, difference
    from mahalo.tasks.outliers import Episode, OutlierModel, Outliers, outliers
    from mahalo.tasks.pairs import Pairs, match_pairs
    from mahalo.tasks.rolling import rolling_distance
    from mahalo.tasks.stacking import fit_stack

# These load on first use, so that a job pays only for the libraries that it needs.
_HOMES = {
    **dict.fromkeys(("CellModel", "Check", "Imputation", "check", "impute"), "tasks.cells"),
    "Imputer": "estimators.imputer",
    "Clustering": "tasks.cluster",
    "cluster": "tasks.cluster",
    "Difference": "tasks.difference",
    "difference": "tasks.difference",
    "Episode": "tasks.outliers",
    "OutlierModel": "tasks.outliers",
    "Outliers": "tasks.outliers",
    "outliers": "tasks.outliers",
    "Pairs": "tasks.pairs",
    "match_pairs": "tasks.pairs",
    "rolling_distance": "tasks.rolling",
    "fit_stack": "tasks.stacking",
    "GaussianStack": "model.gaussian_stack",
    "fit_classifier": "tasks.classify",
    "CrossEntropyClustering": "estimators.clusterer",
    "GaussianClassifier": "estimators.classifier",
    "OutlierDetector": "estimators.detector",
    "Rescaler": "estimators.rescaler",
    "load": "files.saved",
    "save": "files.saved",
    "plots": "plots",
}

__all__ = [
    "CellModel",
    "Check",
    "Clustering",
    "Comparison",
    "CrossEntropyClustering",
    "DataError",
    "DataWarning",
    "Difference",
    "Episode",
    "Finding",
    "Gaussian",
    "GaussianClassifier",
    "GaussianStack",
    "Imputation",
    "Imputer",
    "Mixture",
    "Moments",
    "NeighborIndex",
    "OutlierDetector",
    "OutlierModel",
    "Outliers",
    "Pairs",
    "Rescaler",
    "check",
    "cluster",
    "compare",
    "difference",
    "fit",
    "fit_classifier",
    "fit_stack",
    "impute",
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
