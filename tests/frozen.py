"""The public answers of a saved model, which `tools/freeze_models.py` records and a test checks."""

import warnings
from operator import attrgetter, methodcaller

import numpy as np
import pandas as pd

import mahalo

FACTS = {
    "Gaussian": "mean covariance rank columns family rotation count dropped shrinkage n_components "
    "eigenvalues",
    "GaussianStack": "means counts family shrinkage",
    "Mixture": "labels shares columns shrinkage levels",
    "OutlierModel": "alpha columns",
    "CellModel": "columns",
    "Moments": "count dropped columns mean variances covariance",
}
QUESTIONS = {
    "Gaussian": "transform distance logpdf contributions",
    "GaussianStack": "distance logpdf",
    "Mixture": "predict pvalue transform posterior logpdf distance",
}
VERDICTS = "distance df p_value log_p_value outlier driver observed expected reason threshold"


def plain(value):
    """As JSON holds it. A date keeps its type, as its `repr`."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return plain(list(value.items()))
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else repr(value)


def probe_rows(record):
    rows = np.array(record["rows"], float)
    if record["columns"] is None:
        return rows
    texts = record.get("texts", {})
    numbers = [name for name in record["columns"] if name not in texts]
    return pd.DataFrame(rows, columns=numbers).assign(**texts)


def questions(model, record):
    """By name, a function of the model for each answer."""
    kind, rows = type(model).__name__, probe_rows(record)
    asked = {name: attrgetter(name) for name in FACTS[kind].split()}
    asked |= {name: methodcaller(name, rows) for name in QUESTIONS.get(kind, "").split()}
    if kind == "Gaussian":
        asked["round trip"] = lambda model: model.inverse_transform(model.transform(rows))
    if kind == "Mixture":
        asked["predict or reject"] = methodcaller("predict", rows, reject=0.01)
        asked["means"] = lambda model: [each.mean for each in model.gaussians]
    if kind == "CellModel":
        asked["probability"] = lambda model: model.check(rows).probability
        asked["filled"] = lambda model: model.impute(rows).filled
    if kind == "OutlierModel":
        labels = {plain(label): label for label in model.gaussians}
        groups = record["groups"] and np.array([labels[each] for each in record["groups"]])
        found = model.score(rows, groups)
        asked |= {name: lambda _, name=name: getattr(found, name) for name in VERDICTS.split()}
        asked["findings"] = lambda _: [(each.kind, each.rows) for each in found.findings]
        asked["episodes"] = lambda _: found.episodes
        asked["means"] = lambda model: {key: each.mean for key, each in model.gaussians.items()}
    return asked


def answers(model, record):
    """Every answer that the model gives about the record's rows, and none that it refuses."""
    given = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mahalo.DataWarning)
        for name, ask in questions(model, record).items():
            try:
                answer = ask(model)
            except mahalo.DataError:
                continue
            is_frame = isinstance(answer, pd.DataFrame | pd.Series)
            given[name] = plain(answer.to_numpy() if is_frame else answer)
    return given
