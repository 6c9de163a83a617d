"""The outlier test on real tables, beside its peers.

A detector is called as `detect(fitted, new, alpha)`. It judges the `new` rows against clean
`fitted` ones or, if `new` is None, the fitted rows themselves. It returns a score that grows with
strangeness, and the flags. Peers without a level flag by their own default, or not at all (None).
"""

import functools

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler

import mahalo
from benchmarks.harness import header, row, wanted
from benchmarks.quality.planting import with_clump, with_errors, with_gross_pair
from benchmarks.quality.repeating import MODELLED, UNFORESEEN, cases
from benchmarks.quality.tables import anomaly_sets, fresh_tables, generator, r_tables

ALPHA = 0.001
NOVELTY_ALPHA = 0.01
FINDINGS = {
    "unit": "factor",
    "decimal point": "factor",
    "zero": "code",
    "exchanged": "exchange",
    "random row": "random rows",
    "far cell": "wild cells",
}


def ours(fitted, new, alpha):
    found = mahalo.outliers(fitted, alpha, novelty=new is not None)
    found = found if new is None else found.model.score(new)
    return -found.log_p_value, found.outlier


def classical(fitted, new, alpha):
    found = mahalo.outliers(fitted, alpha, robust=False)
    found = found if new is None else found.model.score(new)
    return found.distance, found.outlier


def local_outlier_factor(fitted, new, alpha):
    scale = StandardScaler().fit(fitted).transform
    peer = LocalOutlierFactor(novelty=new is not None).fit(scale(fitted))
    scores = peer.negative_outlier_factor_ if new is None else peer.score_samples(scale(new))
    return -scores, scores < peer.offset_


def isolation_forest(fitted, new, alpha):
    peer = IsolationForest(random_state=0).fit(fitted)
    scores = peer.decision_function(fitted if new is None else new)
    return -scores, scores < 0


def fifth_neighbour(fitted, new, alpha):
    scale = StandardScaler().fit(fitted).transform
    peer = NearestNeighbors(n_neighbors=5).fit(scale(fitted))
    return peer.kneighbors(None if new is None else scale(new))[0][:, -1], None


PEERS = {
    "classical fit": classical,
    "LOF on z-scores": local_outlier_factor,
    "IsolationForest": isolation_forest,
    "5 neighbours on z-scores": fifth_neighbour,
}


def share(flags, among=slice(None)):
    return np.nan if flags is None else flags[among].mean()


def untouched(detect, name, values):
    """The share of rows flagged."""
    return share(detect(values, None, ALPHA)[1])


def judged(detect, changed, wrong):
    """The share of the wrong rows that is flagged, the flags' F1, and the scores' precision."""
    if not wrong.any():
        return np.nan, np.nan, np.nan
    scores, flags = detect(changed, None, ALPHA)
    f1 = np.nan if flags is None else f1_score(wrong, flags)
    return share(flags, wrong), f1, average_precision_score(wrong, np.nan_to_num(scores))


def planted(plant, detect, name, values):
    return judged(detect, *plant(values, generator(name)))


def reordered(detect, name, values):
    """Whether the flags stay when rows and columns are shuffled, with two dependent ones added."""
    values, rng = (
        np.column_stack([values, values[:, :2].sum(1), 2 * values[:, -1]]),
        generator(name),
    )
    rows, columns = rng.permutation(len(values)), rng.permutation(values.shape[1])
    flags = detect(values, None, ALPHA)[1]
    return (
        np.nan
        if flags is None
        else np.array_equal(flags[rows], detect(values[rows][:, columns], None, ALPHA)[1])
    )


def contaminated(detect, name, labelled):
    """The AUC, where the anomalies are among the fitted rows."""
    values, anomalous = labelled
    return roc_auc_score(anomalous, np.nan_to_num(detect(values, None, ALPHA)[0]))


def clean_training(detect, name, labelled):
    """The AUC and the share of false alarms, after fitting half of the normal rows."""
    values, anomalous = labelled
    normal = generator(name).permutation(np.flatnonzero(~anomalous))
    fitted = np.isin(np.arange(len(values)), normal[: len(normal) // 2])
    scores, flags = detect(values[fitted], values[~fitted], NOVELTY_ALPHA)
    anomalous = anomalous[~fitted]
    return roc_auc_score(anomalous, np.nan_to_num(scores)), share(flags, ~anomalous)


def each(measure, detect, collection):
    return np.array([measure(detect, *item) for item in collection.items()]).T


def on_tables(detect, tables, repeated, unforeseen):
    """Each measure, with its figure and its target: a bound from above or below."""
    flagged = each(untouched, detect, tables)
    yield "untouched tables: median share flagged", np.median(flagged), "≤", 0.003
    yield "those with over 5% flagged", np.heaviside(flagged - 0.05, 0).mean(), "≤", 0.05
    found, f1, precision = np.array([judged(detect, *case[3:]) for case in repeated]).T
    many = np.array([case[1] for case in repeated]) == 0.08
    yield "repeated errors: share found", found.mean(), "≥", 0.83
    yield "where 8% of the rows have one", found[many].mean(), "≥", 0.8
    yield "repeated errors: F1", f1.mean(), "≥", 0.78
    yield "repeated errors: average precision", precision.mean(), "≥", 0.88
    f1 = np.mean([judged(detect, *case[3:])[1] for case in unforeseen])
    yield "kinds that no component was written for: F1", f1, "≥", 0.75
    _, f1, precision = each(functools.partial(planted, with_errors), detect, tables)
    yield "scattered errors: F1", np.nanmean(f1), "≥", 0.8
    yield "scattered errors: average precision", np.nanmean(precision), "≥", 0.92
    for ranges, target in ((0.5, 1.5), 0.95), ((0.1, 0.5), 0.85):
        clumped = functools.partial(planted, functools.partial(with_clump, ranges=ranges))
        name = "a clump {} to {} ranges out: share flagged".format(*ranges)
        yield name, each(clumped, detect, tables)[0].mean(), "≥", target
    few = dict(list(tables.items())[:30])
    yield "30 tables: same flags in another order", each(reordered, detect, few).mean(), "≥", 1


def on_others(detect, small, sets):
    """The same, where a target can also be a lead over a peer."""
    bulk = np.heaviside(each(untouched, detect, small) - 0.1, 0).mean()
    yield "small tables with over 10% flagged", bulk, "≤", 0.03
    found = each(functools.partial(planted, with_gross_pair), detect, small)[0]
    yield "small tables: both of two gross cells found", np.floor(found).mean(), "≥", 0.98
    yield "ADBench: AUC", each(contaminated, detect, sets).mean(), "IsolationForest +", 0.02
    auc, false_alarms = each(clean_training, detect, sets)
    yield "with clean training rows", auc.mean(), "5 neighbours on z-scores +", 0.01
    yield "its false alarms at 0.01, 90th percentile", np.quantile(false_alarms, 0.9), "≤", 0.03


def naming(repeated):
    """For each kind of error, the share of its flagged rows that a finding of that kind holds."""
    shares = {kind: [] for kind in FINDINGS}
    for kind, _, _, values, wrong in repeated:
        found, named = mahalo.outliers(values), np.zeros(len(values), bool)
        for finding in found.findings:
            named[finding.rows] = finding.kind == FINDINGS[kind]
        if (flagged := wrong & found.outlier).any():
            shares[kind].append(named[flagged].mean())
    print("\nNamed rightly:", ", ".join(f"{k} {np.mean(each):.2f}" for k, each in shares.items()))


def report(measures, peers, *data):
    columns = [measures(detect, *data) for detect in (ours, *peers.values())]
    header("measure", "mahalo", *peers, "target")
    for (measure, own, kind, bound), *others in zip(*columns, strict=True):
        figures = [other[1] for other in others]
        to_beat = dict(zip(peers, figures, strict=True)).get(kind.removesuffix(" +"), 0)
        met = own <= bound if kind == "≤" else own >= to_beat + bound
        cells = ("" if np.isnan(figure) else f"{figure:.3f}" for figure in (own, *figures))
        row(measure, *cells, f"{kind} {bound:g} {'met' if met else '**missed**'}")


def run(folder):
    """`-k "outliers|listed"` runs one of the three sections: listed, fresh and others."""
    sections = [each for each in ("listed", "fresh", "others") if wanted(each)]
    for section in sections or ("listed", "fresh", "others"):
        if section == "others":
            report(on_others, PEERS, r_tables(folder, "small.json"), anomaly_sets(folder))
            continue
        tables = r_tables(folder) if section == "listed" else fresh_tables(folder)
        repeated, unforeseen = (list(cases(tables, kinds)) for kinds in (MODELLED, UNFORESEEN))
        # A quarter of these, as there are many kinds.
        unforeseen = unforeseen[::4]
        print(f"\n{len(tables)} {section} tables, {len(repeated)} + {len(unforeseen)} cases.\n")
        quick = {name: PEERS[name] for name in ("classical fit", "LOF on z-scores")}
        report(on_tables, quick, tables, repeated, unforeseen)
        naming(repeated)
