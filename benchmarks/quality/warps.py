"""The density of held-out rows with warps, against `PowerTransformer` and a Gaussian."""

import numpy as np
from scipy import stats
from sklearn.preprocessing import PowerTransformer

import mahalo
from benchmarks.harness import header, row
from benchmarks.quality.tables import generator, r_tables


def spread_over_steps(X, rng):
    """A density is fair to rounded cells only once each is spread over its column's step."""
    steps = [np.diff(np.unique(column)).min(initial=np.ptp(column)) for column in X.T]
    return X + rng.uniform(-0.5, 0.5, X.shape) * steps


def power_transformer(fitted, held_out):
    power = PowerTransformer().fit(fitted)
    slopes = np.sign(held_out) * np.log1p(np.abs(held_out)) @ (power.lambdas_ - 1)
    raw = [
        stats.yeojohnson(column, bend)
        for column, bend in zip(fitted.T, power.lambdas_, strict=True)
    ]
    gaussian = mahalo.fit(power.transform(fitted))
    densities = gaussian.logpdf(power.transform(held_out), off_support="ignore")
    return densities + slopes - np.log(np.std(raw, axis=1)).sum()


def nats_per_cell(name, X):
    """The mean log-density of each of five folds' rows, from a fit to the others."""
    rng = generator(name)
    X, folds = spread_over_steps(X, rng), rng.permutation(len(X)) % 5
    methods = {
        "straight": lambda A, B: mahalo.fit(A).logpdf(B, off_support="ignore"),
        "warped": lambda A, B: mahalo.fit(A, warp=True).logpdf(B, off_support="ignore"),
        "power": power_transformer,
    }
    return {
        key: sum(method(X[folds != fold], X[folds == fold]).sum() for fold in range(5)) / X.size
        for key, method in methods.items()
    }


def run(folder):
    scores = [nats_per_cell(name, X) for name, X in r_tables(folder).items()]
    straight, warped, power = (np.array([s[key] for s in scores]) for key in scores[0])
    header(f"held-out density on {len(scores)} tables", "mahalo", "target")
    row("higher than `PowerTransformer`'s", f"{np.mean(~(warped <= power)):.0%}", "≥ 60%")
    row("median gain on it, nats a cell", f"{np.nanmedian(warped - power):.3f}", "")
    row("median gain on no warps, nats a cell", f"{np.median(warped - straight):.3f}", "")
    row("worse than no warps by 0.05 nats a cell", f"{np.mean(warped < straight - 0.05):.1%}", "")
