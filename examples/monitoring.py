"""Learn a simulated pump's normal running from two weeks, then watch it, and chart the alarms."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from scipy import signal

import mahalo

PER_DAY, DAYS = 144, 24

rng = np.random.default_rng(0)
times = np.datetime64("2026-03-01T00:00") + 10 * np.arange(PER_DAY * DAYS)
day = np.arange(len(times)) // PER_DAY
# The load wanders for hours, and each sensor's own error for minutes.
load = signal.lfilter([0.14], [1, -0.99], rng.normal(size=len(day)))
noise = signal.lfilter([0.19], [1, -0.3], rng.normal(size=(4, len(day))))
readings = pl.DataFrame(
    {
        "temperature": 60 + 3 * (load + noise[0]),
        "current": 12 + load + noise[1],
        # On one day the flow reads low, by so little that no single row is unusual.
        "flow": 30 + 2 * (load + noise[2]) - 1.2 * (day == 21),
        # On another, the pressure is plainly at odds with the others.
        "pressure": 5 + 0.5 * (load + noise[3]) + 0.9 * (day == 17),
    }
)
normal, later = readings.filter(day < 14), readings.filter(day >= 14)

alarms = {}
figure, axes = plt.subplots(2, sharex=True, figsize=(8, 6), layout="constrained")
for smoothing, ax in zip((1, 0.1), axes, strict=True):
    model = mahalo.outliers(normal, ordered=True, novelty=True, smoothing=smoothing).model
    found = model.score(later)
    alarms[smoothing] = [episode for episode in found.episodes if episode.flagged > PER_DAY / 2]
    print(f"Smoothing {smoothing}: {len(found.episodes)} episodes. Those of over half a day:")
    for episode in alarms[smoothing]:
        start = times[day >= 14][episode.start]
        print(f"  from {start}, {episode.length} rows; see {' and '.join(episode.columns)}")
    mahalo.plots.control(found, times[day >= 14], ax=ax)
    ax.set_ylabel("distance" if smoothing == 1 else "distance of the moving average")
figure.savefig("monitoring.png")
