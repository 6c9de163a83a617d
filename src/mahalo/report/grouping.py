"""The last part: clusters or, where the rows have labels, classes."""

import numpy as np

from mahalo import plots
from mahalo.display import counted
from mahalo.moments.moments import Moments
from mahalo.plots.canvas import percent, short
from mahalo.report.commands import as_words, command
from mahalo.report.page import Part
from mahalo.report.separation import PLAINLY_APART, widest_gap
from mahalo.report.study import Study
from mahalo.rows import Table
from mahalo.sketch.sketch import FOLDS
from mahalo.tasks.cluster import Clustering

_MOST_GROUPS, _MOST_TRAITS, _FEWEST_ROWS = 20, 2, 10


def clusters(study: Study, part: Part) -> None:
    part.commands = [command(study, "cluster")]
    clustering = study.clustering.into(part)
    count, mixture = clustering.n_clusters, clustering.model
    search = "They are heavy-tailed (Student) clusters, and the data decides how many."
    if clustering.family == "low-rank":
        search += f" They were sought on the leading principal axes of the {study.width:,} columns."
    if count == 1:
        enough = clustering.sizes.sum() >= _FEWEST_ROWS
        part.answer = "None found." if enough else "There are too few rows to look for any."
        part.say("No division into several described the rows better." * bool(enough))
        part.say(study.sampling)
        return
    gap = widest_gap(mixture)
    if gap >= PLAINLY_APART:
        part.answer, doubt = f"Yes: {count} clusters.", ""
    else:
        part.answer = f"No clear ones: {count} clusters fit better than one, but they overlap."
        doubt = "They may be slices of one skewed or heavy-tailed lump, and not kinds of row."
    part.say(
        f"Across the clearest split, their centres are {gap:.1f} deviations apart;",
        f"from {PLAINLY_APART:g} on, groups count as plainly separate.",
        doubt,
    )
    part.say(search, study.sampling)
    shares = clustering.sizes / clustering.sizes.sum()
    lines = zip(_traits(study.rows, clustering), clustering.sizes.astype(int), shares, strict=True)
    part.tabulate(
        "The clusters",
        ["cluster", "stands out by", "rows", "share"],
        [(str(i), trait, size, percent(share)) for i, (trait, size, share) in enumerate(lines)],
        2,
    )
    part.draw(
        _caption(study, "cluster"),
        lambda ax: plots.groups(study.rows, mixture, clustering.labels, ax=ax),
    )


def _traits(rows: Table, clustering: Clustering) -> list[str]:
    """For each cluster, the columns in which its centre lies farthest from the others'."""
    tame = ~clustering.wild
    parts = [
        rows.take((clustering.labels == label) & tame) for label in range(clustering.n_clusters)
    ]
    moments = [Moments.of(part, variances_only=True) for part in parts]
    means = np.array([each.mean for each in moments])
    variances, mixture = np.array([each.variances for each in moments]), clustering.model
    within = np.sqrt(mixture.shares @ variances)
    steps = (means - mixture.shares @ means) / np.where(within > 0, within, np.inf)
    steps /= 1 - mixture.shares[:, None]
    names, traits = rows.columns or (), []
    for step, spread in zip(steps, variances, strict=True):
        top = [i for i in np.argsort(-np.abs(step))[:_MOST_TRAITS] if abs(step[i]) >= 0.5]
        words = [f"{'high' if step[i] > 0 else 'low'} {names[i]}" for i in top]
        wide = np.mean(spread[within > 0] / within[within > 0] ** 2) > 1
        traits.append(", ".join(words) or ("a wide spread" if wide else "a narrow spread"))
    return traits


def classes(study: Study, part: Part) -> None:
    flags = as_words({"missing": study.drop})
    part.commands = [command(study, "classify", *flags, label_flag="--label")]
    validation = study.validation.into(part)
    mixture, confusion = validation.model, validation.confusion
    sizes, labels = confusion.sum(axis=1), mixture.labels.tolist()
    part.answer = (
        f"The classifier names the right {study.label} for "
        f"{percent(validation.accuracy)} of rows that it was not fitted to."
    )
    part.say(
        f"That is {confusion.trace():,} of {counted(int(sizes.sum()), 'row')}, by {FOLDS}-fold",
        f"cross-validation. Always naming the largest of the {len(labels):,} classes would be",
        f"right for {percent(sizes.max() / sizes.sum())}.",
        study.sampling,
    )
    warped = f"It warps {counted(len(mixture.warps), 'skewed column')}." * bool(mixture.warps)
    part.say("Each class is described by one or more Gaussians.", warped, *mixture._choices())
    mistakes = confusion - np.diag(confusion.diagonal())
    part.tabulate(
        "The classes" if len(labels) <= _MOST_GROUPS else f"The {_MOST_GROUPS} largest classes",
        ["class", "most often taken for", "rows", "named rightly"],
        [
            (
                short(labels[i], 40),
                short(labels[mistakes[i].argmax()], 24) * bool(mistakes[i].any()),
                sizes[i],
                percent(confusion[i, i] / sizes[i]),
            )
            for i in np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
        ],
        2,
    )
    part.draw(_caption(study, "class"), lambda ax: plots.groups(study.labelled, mixture, ax=ax))


def _caption(study: Study, group: str) -> str:
    caption = f"Each {group} with its Gaussian. The tint shows which is most probable at each place"
    if study.width < 3:
        return f"{caption}."
    return (
        f"{caption} of this plane, which is chosen to separate them; the fit is not limited to it."
    )
