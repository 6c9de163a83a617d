"""How accurate and how well calibrated `mahalo.fit_classifier` is, beside scikit-learn.

Classes are scored on the real tables of `groups/`, in 5 stratified folds, and unfamiliar rows on
the sentence embeddings of `clinc.npz`.
"""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import mahalo

from .clusters import labelled_tables

# Takes training rows, their classes (0, 1, ...) and new rows. Returns the new rows' posteriors,
# or their p-values.
Method = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

FOLDS = 5
LEVEL = 0.01


def default_posterior(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(mahalo.fit_classifier(X, y).posterior(new))


def default_pvalue(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(mahalo.fit_classifier(X, y).pvalue(new))


def forest_posterior(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    return RandomForestClassifier(random_state=0).fit(X, y).predict_proba(new)


def logistic_posterior(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    return model.fit(X, y).predict_proba(new)


def without_rare_classes(X: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the classes that can reach every fold, with the classes numbered from 0."""
    _, y, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    kept = sizes[y] >= FOLDS
    return X[kept], np.unique(y[kept], return_inverse=True)[1]


def held_out_scores(posterior: Method, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The accuracy and the log loss of every row's held-out posterior."""
    found = np.empty((len(y), y.max() + 1))
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(X, y):
        found[test] = posterior(X[train], y[train], X[test])
    return float(np.mean(found.argmax(axis=1) == y)), float(log_loss(y, found))


def mean_scores(posterior: Method, folder: Path) -> np.ndarray:
    """The accuracy and the log loss, averaged over the real tables."""
    tables = [without_rare_classes(t.X, t.labels) for t in labelled_tables(folder) if t.real]
    return np.mean([held_out_scores(posterior, X, y) for X, y in tables], axis=0)


def sentence_scores(pvalue: Method, folder: Path) -> tuple[float, float, float]:
    """On CLINC: the AUC, the nearest cosine neighbour's AUC, and the in-scope share rejected."""
    with np.load(Path(folder) / "clinc.npz") as data:
        train, inside, outside = (
            normalize(data[name].astype(float)) for name in ("X_train", "X_test", "X_oos")
        )
        y = np.unique(data["y_train"], return_inverse=True)[1]
    new = np.vstack([inside, outside])
    in_scope = np.arange(len(new)) < len(inside)
    found = pvalue(train, y, new)
    return (
        float(roc_auc_score(in_scope, found)),
        float(roc_auc_score(in_scope, (new @ train.T).max(axis=1))),
        float(np.mean(found[in_scope] < LEVEL)),
    )


def print_row(measure: str, ours: float, peers: str, target: float, at_least: bool) -> None:
    met = ours >= target if at_least else ours <= target
    bound = f"{'≥' if at_least else '≤'} {target:.3f}"
    print(f"| {measure} | {ours:.3f} | {peers} | {bound} | {'yes' if met else 'no'} |")


def run(
    folder: Path, posterior: Method = default_posterior, pvalue: Method = default_pvalue
) -> None:
    """Print the measures as a markdown table."""
    ours, forest, logistic = (
        mean_scores(method, folder) for method in (posterior, forest_posterior, logistic_posterior)
    )
    peers = [f"forest {a:.3f}, logistic {b:.3f}" for a, b in zip(forest, logistic, strict=True)]
    print("| classes | mahalo | peers | target | met |")
    print("| --- | --- | --- | --- | --- |")
    print_row("accuracy, mean", ours[0], peers[0], max(forest[0], logistic[0]), True)
    print_row("log loss, mean", ours[1], peers[1], 0.75 * min(forest[1], logistic[1]), False)
    auc, cosine, rejected = sentence_scores(pvalue, folder)
    print_row("CLINC, out-of-scope AUC", auc, f"cosine neighbour {cosine:.3f}", cosine + 0.01, True)
    print_row(f"CLINC, in-scope share rejected at {LEVEL}", rejected, "", 2 * LEVEL, False)
