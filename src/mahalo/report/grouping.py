"""The part on clusters or, where the rows have labels, classes."""

import numpy as np

from mahalo import plots
from mahalo.display import counted, percent
from mahalo.model.findings import named, worded_traits
from mahalo.model.traits import traits
from mahalo.plots.canvas import short
from mahalo.report.commands import command
from mahalo.report.page import Part
from mahalo.report.study import Study
from mahalo.sketch.sketch import FOLDS

_MOST_GROUPS = 20
_NO_TRAIT = "no one column"


def clusters(study: Study, part: Part) -> None:
    found = study.clustering.into(part)
    names = [word for name in study.table.columns for word in ("--categories", name)]
    part.commands = [command(study, "cluster", *names * (not len(study.numbers)))]
    if found.n_clusters == 1:
        part.answer = "None found."
        if any(each.kind in ("population", "far group") for each in study.findings):
            part.answer = "None found, beyond the rows that the outlier test sets apart."
        part.say(study.sampling)
        return
    shares = [percent(each.figures["share"]) for each in found.findings]
    part.answer = (
        f"{found.n_clusters} clusters describe the rows better than one does. "
        f"The largest has {shares[0]} of them."
    )
    part.say(
        "They are found from the numbers, and the categories only describe them."
        * (0 < len(study.numbers) < study.width),
        f"They were sought on the leading principal axes of the {len(study.numbers):,} columns."
        * (found.family == "low-rank"),
        "Clusters that touch may be slices of one lump, and not kinds of row.",
        study.sampling,
    )
    part.tabulate(
        "The clusters" if found.n_clusters <= _MOST_GROUPS else f"The {_MOST_GROUPS} largest",
        ["cluster", "rows", "share", "what sets it apart"],
        (
            [str(label), each.count, shares[label], worded_traits(each.traits) or _NO_TRAIT]
            for label, each in enumerate(found.findings[:_MOST_GROUPS])
        ),
        "wnnw",
    )
    if len(study.numbers):
        part.draw(
            _caption(study, "cluster"),
            lambda ax: plots.groups(
                study.mended.select(study.numbers), found.model, found.labels, ax=ax
            ),
        )


def classes(study: Study, part: Part) -> None:
    validation, rows = study.validation.into(part), study.labelled(study.sample)
    flags = [] if study.table.label else ["--label", str(study.label)]
    part.commands = [command(study, "classify", *flags, label_flag="--label")]
    confusion, labels = validation.confusion, validation.model.labels.tolist()
    sizes, mistakes = confusion.sum(axis=1), confusion - np.diag(confusion.diagonal())
    part.answer = (
        f"The other columns name the right {named(str(study.label))} for "
        f"{percent(validation.accuracy)} of the rows. Always naming the largest class would be "
        f"right for {percent(sizes.max() / sizes.sum())}."
    )
    part.say(
        f"That is {confusion.trace():,} of {counted(int(sizes.sum()), 'row')}, each named by a",
        f"classifier that was fitted without it ({FOLDS}-fold cross-validation).",
        study.sampling,
    )
    part.tabulate(
        "The classes" if len(labels) <= _MOST_GROUPS else f"The {_MOST_GROUPS} largest classes",
        ["class", "rows", "named rightly", "mistaken for", "what sets it apart"],
        (
            (
                short(labels[i], 60),
                sizes[i],
                percent(confusion[i, i] / sizes[i]) if sizes[i] else "",
                short(labels[mistakes[i].argmax()], 24) * bool(mistakes[i].any()),
                worded_traits(traits(rows, np.asarray(rows.labels == labels[i]))) or _NO_TRAIT,
            )
            for i in np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
        ),
        "wnnww",
    )
    if len(study.numbers):
        part.draw(
            _caption(study, "class"),
            lambda ax: plots.groups(study.labelled(study.mended), validation.model, ax=ax),
        )


def _caption(study: Study, group: str) -> str:
    plane = ", in the plane that parts them best" * (study.width > 2)
    mended = " Wrong or missing cells are mended here." * (study.mended is not study.sample)
    return f"Each {group} with its Gaussian{plane}. The tint shows which is likeliest.{mended}"
