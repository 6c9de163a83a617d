"""Which columns have changed, and which only follow them."""

from dataclasses import dataclass

import numpy as np

from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.tasks.difference.permutation import Permutations, PermutationTest, ScoreEvidence
from mahalo.tasks.difference.scores import KINDS, OF_TIES, OWN, Pooled, Scores, Singles

# Only so many changed columns are tried as causes, and so many broken relations are sought.
_MOST_ROUNDS = 8
# A change follows from others if they leave less than this part of it, give or take two errors.
_UNEXPLAINED = 0.25
# The logarithm of the evidence that an unchanged column often has.
_ORDINARY = 4
# The scores through which a column can move another. Its gaps and stuck values cannot.
_SMOOTH = [kind for kind in OWN if kind not in (*OF_TIES, "missing")] + ["level"]


@dataclass(frozen=True)
class Change:
    """A column in which one `group` differs from the rest, with the size of t for each kind of
    score. `causes` are the changed columns that it only follows.
    """

    column: int
    group: int
    t: dict[str, float]
    causes: tuple[int, ...] = ()


def ranking(own: ScoreEvidence, related: ScoreEvidence) -> Indices:
    """A changed column shows it alone and given the others. They show it in only one way."""
    both = np.logaddexp(own.logs, _ORDINARY) + np.logaddexp(related.logs, _ORDINARY)
    return np.argsort(-both, kind="stable")


def blame(pooled: Pooled, test: PermutationTest) -> tuple[list[Change], list[Change]]:
    """The changed columns, likeliest first, and their followers."""
    own, related, true = test.own, test.related, Permutations(pooled.groups, 0)
    changes: list[Change] = []
    followers: list[Change] = []
    logs, order = own.logs, ranking(own, related)
    if len(test.changed_copies):
        logs = own.logs_of(_unexplained(own.scores, test.changed_copies, true))
    suspects = order[logs[order] > test.critical].tolist()
    while suspects:
        changes.append(_change(suspects.pop(0), true, own, related))
        if suspects and len(changes) <= _MOST_ROUNDS:
            causes = tuple(change.column for change in changes)
            smooth = own.scores.of_kind(*_SMOOTH) & np.isin(own.scores.columns, causes)
            given = own.scores.values[smooth]
            stays = own.logs_of(_unexplained(own.scores, given, true)) > test.critical
            followers += [_change(j, true, own, causes=causes) for j in suspects if not stays[j]]
            suspects = [column for column in suspects if stays[column]]

    # A changed column spoils what it predicts, so relations are judged among the others.
    kept = np.ones(pooled.width, bool)
    for _ in range(_MOST_ROUNDS):
        kept[[change.column for change in changes + followers]] = False
        plain = kept & (np.logaddexp(logs, related.logs) > test.critical)
        if plain.any() and not kept.all():
            related = ScoreEvidence(pooled.given_others(np.flatnonzero(kept)), true, pooled.width)
            plain = kept & (np.logaddexp(logs, related.logs) > test.critical)
        if not plain.any():
            break
        order = ranking(own, related)
        changes.append(_change(int(order[plain[order]][0]), true, own, related))
    return changes, followers


def _unexplained(scores: Scores, given: Singles, true: Permutations) -> Mask:
    """Which scores still differ, given some others. The slopes are fitted within the groups."""
    members, units = np.eye(true.groups.max() + 1)[true.groups], len(true.groups)
    within: Floats = given - (given @ members / members.sum(axis=0)) @ members.T
    links = scores.values @ within.T.astype(np.float32) / units
    precision = np.linalg.inv(within @ within.T / units + 1e-3 * np.eye(len(given)))
    slopes, t, steps = links @ precision, scores.values @ true.true, given @ true.true
    # As in an analysis of covariance, the slopes' own errors grow with the steps that they span.
    errors = np.sqrt(
        np.maximum(1 - (slopes * links).sum(axis=1, keepdims=True), 0)
        * (1 + (steps * (precision @ steps)).sum(axis=0) / units)
    )
    left = np.abs(t - slopes @ steps)
    allowed = np.minimum(_UNEXPLAINED * np.abs(t) + 2 * errors, (1 - _UNEXPLAINED) * np.abs(t))
    return np.asarray(left > allowed)


def _change(
    column: int, true: Permutations, *evidences: ScoreEvidence, causes: tuple[int, ...] = ()
) -> Change:
    chosen = [(evidence, evidence.scores.columns == column) for evidence in evidences]
    seen = np.concatenate([evidence.seen[own] for evidence, own in chosen])
    kinds = np.concatenate([evidence.scores.kinds[own] for evidence, own in chosen])
    contrast = seen.max(axis=0).argmax()
    # Of several scores of one kind, the largest comes last and stays.
    t = {KINDS[kinds[i]]: float(seen[i, contrast]) ** 0.5 for i in seen[:, contrast].argsort()}
    return Change(column, int(true.compared[contrast]), t, causes)
