"""The part on clusters or, where the rows have labels, classes."""

from collections.abc import Sequence

import numpy as np

from mahalo import plots
from mahalo.display import counted, percent
from mahalo.model.findings import joined, named, worded_traits
from mahalo.model.traits import Trait, traits
from mahalo.plots.canvas import short
from mahalo.report.commands import command, repair
from mahalo.report.page import Part
from mahalo.report.study import Study
from mahalo.sketch.sketch import FOLDS

_MOST_GROUPS = 20
_MOST_NAMED = 3


def clusters(study: Study, part: Part) -> None:
    found = study.clustering.into(part)
    names = [word for name in study.table.columns for word in ("--categories", name)]
    line = command(study, "cluster", *names * (not len(study.numbers)), corrected=True)
    part.commands = [*[repair(study)] * study.is_corrected, line]
    if found.n_clusters == 1:
        part.answer = "None found."
        if any(each.kind in ("population", "far group") for each in study.findings):
            part.answer = "None found, beyond the rows that the outlier test sets apart."
        part.say(study.basis)
        return
    shares = [percent(each.figures["share"]) for each in found.findings]
    firsts = dict.fromkeys(named(each.traits[0].column) for each in found.findings if each.traits)
    part.answer = (
        f"{found.n_clusters} clusters"
        + f", set apart mainly by {joined(list(firsts)[:_MOST_NAMED])}" * bool(firsts)
        + f". The largest has {shares[0]} of the rows."
    )
    part.say(
        "These clusters describe the rows better than one does. Those that touch may be slices of",
        "one lump, and not kinds of row.",
        "They are found from the numbers, and the categories only describe them."
        * (0 < len(study.numbers) < study.width),
        f"They were sought on the leading principal axes of the {len(study.numbers):,} columns."
        * (found.family == "low-rank"),
        study.basis,
    )
    part.tabulate(
        "The clusters" if found.n_clusters <= _MOST_GROUPS else f"The {_MOST_GROUPS} largest",
        ["cluster", "rows", "share", "what sets it apart"],
        (
            [str(label), each.count, shares[label], _listed(each.traits)]
            for label, each in enumerate(found.findings[:_MOST_GROUPS])
        ),
        "wnnw",
    )
    if len(study.numbers):
        rows = study.drawable(np.asarray(found.wild), found.model)
        part.draw(
            _caption(study, "cluster", rows is not study.corrected),
            lambda ax: plots.groups(rows.select(study.numbers), found.model, found.labels, ax=ax),
        )


def classes(study: Study, part: Part) -> None:
    validation, rows = study.validation.into(part), study.labelled(study.corrected)
    flags = [] if study.table.label else ["--label", str(study.label)]
    line = command(study, "classify", *flags, label_flag="--label", corrected=True)
    part.commands = [*[repair(study)] * study.is_corrected, line]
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
        study.basis,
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
                _listed(traits(rows, np.asarray(rows.labels == labels[i]))),
            )
            for i in np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
        ),
        "wnnww",
    )
    if len(study.numbers):
        drawn = study.drawable(study.flagged)
        part.draw(
            _caption(study, "class", drawn is not study.corrected),
            lambda ax: plots.groups(study.labelled(drawn), validation.model, ax=ax),
        )


def _listed(own: Sequence[Trait]) -> list[str]:
    return [worded_traits([trait]) for trait in own] or ["no one column"]


def _caption(study: Study, group: str, is_mended: bool) -> str:
    plane = ", in the plane that parts them best" * (study.width > 2)
    mended = " Missing or wild cells are drawn at their expected values." * is_mended
    return f"Each {group} with its Gaussian{plane}. The tint shows which is likeliest.{mended}"
