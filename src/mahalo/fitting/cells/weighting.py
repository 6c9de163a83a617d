"""Weigh a panel's members, and the ways of being wrong, by the likelihood of a sample's cells."""

from dataclasses import replace

import numpy as np

from mahalo.fitting.cells.columns import Arrangement
from mahalo.model.cells.committee import Opinions
from mahalo.model.cells.faults import USUAL_WAYS, CellEvidence, Faults
from mahalo.model.cells.margins import Ties
from mahalo.model.cells.panel import Panel
from mahalo.model.conditionals import WRONG_SHARE
from mahalo.rows.arrays import Floats, Mask

_STACKING_STEPS, _LEARNING_STEPS = 25, 6
# Each law is credited with so many cells, so that few rows keep the weights even.
_CREDIT = 0.25
# What a member gains in each column by chance, as its weight is fitted to the same cells.
_CHANCE_NATS = 1.0
# What the usual ways of being wrong are worth, in wrong cells; and the usual share, in cells.
_KNOWN_ERRORS, _KNOWN_CELLS = 10, 300


def weighted(
    sample: Arrangement, panel: Panel, opinions: Floats, tame: Floats, price: float = 0.0
) -> tuple[Faults, CellEvidence]:
    """From the `opinions` of the sample's first rows. Also the evidence on those rows.

    A cell beside one that is not `tame` has no say, as it would make the laws seem wide. A member
    is dropped unless each of its components adds `price` nats to each cell.
    """
    numbers, choices, values = sample.numbers, sample.choices, sample.values[: len(opinions)]
    said, gauged = Opinions.within(opinions, numbers), panel.gauged(values[:, :numbers])
    levels = choices.nearest(values[:, numbers:])
    chances = said.chances[np.arange(len(values))[:, None], levels]
    chances[choices.values[levels] != values[:, numbers:]] = np.nan
    densities = [np.dstack(panel.member_densities(gauged, said)), chances]
    wrong = [(panel.marginals(gauged) + panel.anything(gauged)) / 2, choices.shares[levels]]
    doubted = np.isnan(tame[: len(values)]) & ~np.isnan(values)
    scales = np.where(doubted.sum(axis=1, keepdims=True) > doubted, np.nan, np.hstack(wrong))
    ratios = _ratios(np.hstack(densities), scales)
    panel = replace(panel, votes=_stacked(ratios))
    if price and not (kept := _paying(panel, ratios, price)).all():
        panel, opinions = panel.of_members(kept), opinions[..., kept]
        said = Opinions.within(opinions, numbers)
    ratios = _ratios(np.dstack(panel.densities(gauged, said)), scales[:, :numbers])
    panel = replace(panel, blend=_stacked(ratios))

    margins, cells = sample.margins.select(np.arange(numbers)), sample.values[:, :numbers]
    ties = Ties.of(margins.rounded(cells), panel.marginals(panel.gauged(cells)) * margins.grains)
    faults = Faults(panel, sample.margins, ties, sample.novelty, USUAL_WAYS, WRONG_SHARE)
    cells_seen = np.count_nonzero(~np.isnan(values))
    evidence = faults.evidence(values, opinions, own=1)
    for _ in range(_LEARNING_STEPS):
        odds = faults.odds(evidence)
        found = odds.mT @ (1 / (1 + odds.sum(axis=0).sum(axis=1)))
        ways = np.array([found[:, :numbers].sum(axis=1), found[:, numbers:].sum(axis=1)])
        ways += _KNOWN_ERRORS * USUAL_WAYS
        share = float(found.sum() + _KNOWN_CELLS * WRONG_SHARE) / (cells_seen + _KNOWN_CELLS)
        faults = replace(faults, ways=ways / ways.sum(axis=1, keepdims=True), share=share)
    return faults, evidence


def _ratios(densities: Floats, wrong: Floats) -> Floats:
    """Some laws' densities over that of a cell's being wrong, of shape (columns, laws, rows)."""
    ratios = densities / (WRONG_SHARE * wrong[..., None] + 1e-300)
    return np.ascontiguousarray(np.fmin(np.fmax(ratios, 0), 1e300).transpose(1, 2, 0))


def _stacked(ratios: Floats) -> Floats:
    """For each column, the weights of the laws that make its cells likeliest, by EM."""
    weights = np.full((len(ratios), 1, ratios.shape[1]), 1 / ratios.shape[1])
    for _ in range(_STACKING_STEPS):
        weights = weights * (ratios @ (1 / (weights @ ratios + 1)).mT).mT + _CREDIT
        weights /= weights.sum(axis=2, keepdims=True)
    return weights[:, 0]


def _paying(panel: Panel, ratios: Floats, price: float) -> Mask:
    """Which members stay if the largest are tried first. One of a single component always does."""
    sizes = np.concatenate([np.bincount(committee.members) for committee in panel.committees])
    kept, cells = np.ones(len(sizes), bool), np.count_nonzero(ratios[:, 0])

    def value(chosen: Mask) -> float:
        votes = panel.votes[:, None] * chosen
        nats = np.log1p(votes @ ratios / votes.sum(axis=2, keepdims=True)).sum()
        return float(
            nats - price * cells * (sizes @ chosen) - _CHANCE_NATS * len(ratios) * chosen.sum()
        )

    for member in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1)]:
        fewer = kept & (np.arange(len(sizes)) != member)
        kept = fewer if value(fewer) > value(kept) else kept
    return kept
