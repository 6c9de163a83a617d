"""`mahalo classify`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from click import Choice, option

from mahalo import Mixture
from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.terminal import note, say, say_table
from mahalo.covariance import FAMILIES
from mahalo.display import listed
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.write.table import Result, write_rows
from mahalo.model.laws import Student
from mahalo.sketch.sketch import FOLDS
from mahalo.tasks.classify import ClassifierOptions
from mahalo.tasks.classify.validation import Validation, cross_validate

_MOST_CLASSES_SHOWN = 15


@flags.command(weighted=True, categories="all")
@flags.label(required=True)
@flags.output()
@option("--family", type=Choice([*FAMILIES]), default="full", help="Shape of the covariances.")
@flags.switch("--pooled", help="One covariance for all classes.")
@option("--priors", type=Choice(["equal"]), help="Take all classes as equally likely.")
@option("--shrinkage", type=flags.SHARE, help="0 is plain QDA or LDA. Default: from the data.")
@flags.ddof
@flags.drop_missing
@flags.save
@flags.json
def classify(
    files: Sequence[Path],
    reading: ReadOptions,
    label: str,
    output: Path | None,
    family: str,
    pooled: bool,
    priors: str | None,
    shrinkage: float | None,
    ddof: int,
    missing: str | None,
    save: Path | None,
    json: bool,
) -> None:
    """Fit a classifier, and print how well it tells the classes apart."""
    check_targets(files, output, save, json)
    options = ClassifierOptions(family, pooled, priors, shrinkage, ddof, missing)
    data = read(files, reading.labelled_by(label), full=options.sums.outer)
    validation = cross_validate(data.rows(), replace(options, categories=data.categories))
    model = validation.model
    data.save(model, save)
    if output:
        write_predictions(model, data, output)
    if json:
        law = model._components.laws[0]
        data.say_json(
            accuracy=validation.accuracy,
            folds=FOLDS,
            labels=model.labels,
            shares=model.shares,
            confusion=validation.confusion,
            shrinkage=model.shrinkage,
            components=[len(own) for own in model._members],
            degrees_of_freedom=law.freedom if isinstance(law, Student) else None,
            warps=model.warps,
            levels=model.levels,
        )
    elif not flags.is_standard_output(output):
        _say_text(validation)


def _say_text(validation: Validation) -> None:
    model, confusion = validation.model, validation.confusion
    labels, sizes = model.labels.tolist(), confusion.sum(axis=1)
    say(
        f"Cross-validated accuracy: {validation.accuracy:.3f} ({confusion.trace():,} of "
        f"{sizes.sum():,} rows, {FOLDS} folds). Always naming the largest class gives "
        f"{sizes.max() / sizes.sum():.3f}.\n"
    )
    if len(labels) <= _MOST_CLASSES_SHOWN:
        lines = zip(labels, confusion.tolist(), strict=True)
        say_table(["true \\ predicted", *labels], ([name, *line] for name, line in lines))
    else:
        mistakes = confusion - np.diag(confusion.diagonal())
        order = np.argsort(-mistakes, axis=None, kind="stable")[:_MOST_CLASSES_SHOWN]
        pairs = [divmod(int(cell), len(labels)) for cell in order if mistakes.flat[cell]]
        say("The commonest mistakes follow; --json gives the whole confusion table.")
        say_table(
            ["true", "predicted", "rows"],
            ((labels[a], labels[b], mistakes[a, b]) for a, b in pairs),
        )
    say("\n" + " ".join(model._choices()))
    if model.warps:
        say("Warped first:")
        for line in listed(model.warps):
            say(f"  {line}")


def write_predictions(
    model: Mixture, data: Data, output: Path, reject: float | None = None
) -> None:
    """Write each row with its most probable group, and that group's probability."""
    name = "predicted" if model.shrinkage else "cluster"
    labels, rejected = pl.Series(model.labels.tolist()), 0

    def job(batch: Batch) -> Result:
        nonlocal rejected
        chunk = data.chunk(batch, named=False)
        posterior = model.posterior(chunk)
        chosen, probability = labels.gather(posterior.argmax(axis=1)), posterior.max(axis=1)
        unplaced = batch.empty_rows()
        if reject is not None:
            strangers = np.flatnonzero(model._rejects(chunk, reject))
            unplaced, rejected = np.union1d(unplaced, strangers), rejected + len(strangers)
        chosen, probability[unplaced] = chosen.scatter(unplaced, None), np.nan
        return Result(added={name: chosen, "probability": probability})

    write_rows(output, data.table, job)
    note(f"Wrote {output}." + ("" if reject is None else f" Rows that fit no group: {rejected:,}."))
