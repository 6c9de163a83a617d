"""Estimate what a training course does to earnings. The people are simulated.

The course adds 2,000. But the young and the low paid enrol most, so a plain comparison misleads.
Matching compares each trainee with someone who was like them before the course.
"""

import numpy as np
import polars as pl

import mahalo

rng = np.random.default_rng(0)
count = 5000
age, schooling = rng.integers(20, 60, count), rng.integers(8, 19, count)
region = rng.choice(["north", "south", "west"], count)
before = 300 * age + 1200 * schooling + rng.normal(0, 4000, count)
trained = rng.logistic(size=count) < 1 - before / 10_000 - age / 40 + (region == "north")
after = before + 100 * age - 1500 * (region == "north") + rng.normal(0, 2000, count)
after += 2000 * trained
people = pl.DataFrame(
    {
        "trained": trained,
        "age": age,
        "schooling": schooling,
        "region": region,
        "earnings_before": before,
        "earnings_after": after,
    }
)

pairs = mahalo.match_pairs(people, "trained", outcome="earnings_after")
print(pairs)

naive = after[trained].mean() - after[~trained].mean()
print(f"\nTrainees against everyone else: {naive:+,.0f}")

mahalo.plots.balance(pairs).figure.savefig("matching.png")
