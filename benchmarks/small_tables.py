"""Jobs on tables so small that the number of steps, and not the arithmetic, sets the time."""

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.model_selection import GridSearchCV

import mahalo
from benchmarks import jobs
from benchmarks.harness import classes, header, race, size, table
from benchmarks.sweep import separate_groups

SHRINKAGES = {"reg_param": [0.001, 0.01, 0.1, 0.3, 0.6]}


def classifiers():
    for rows, width, count in ((150, 4, 3), (600, 30, 2), (1000, 10, 11), (10_000, 16, 5)):
        values, labels = classes(rows, width, count, apart=4 / width**0.5)
        for kind, X in {"Gaussian": values, "skewed": np.exp(values / 3)}.items():

            def no_worse(*models, X=X, labels=labels):
                ours, theirs = (np.mean(model.predict(X) == labels) for model in models)
                return ours > theirs - 0.05

            search = GridSearchCV(QDA(), SHRINKAGES, cv=5)
            race(
                f"default classifier, {count} {kind} classes",
                size(X),
                lambda X=X, labels=labels: mahalo.fit_classifier(X, labels),
                {"QDA by 5 folds": lambda X=X, y=labels, search=search: search.fit(X, y)},
                no_worse,
                2,
            )


def named_job(family, name, X, labels=None):
    race(name, size(X), *dict(family(X, labels))[name])


def run():
    header()
    classifiers()
    for rows, width in ((150, 4), (2000, 2), (571, 7), (235, 17), (600, 50), (20_000, 7)):
        named_job(jobs.clusters, "cluster, 1 start", *separate_groups(rows, width))
    named_job(jobs.fitting, "fit and whiten", table(8000, 768))
    named_job(jobs.fitting, "compare", table(832, 333))
