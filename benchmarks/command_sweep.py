"""Whole commands on shapes that the targets do not name."""

from benchmarks import commands


def run():
    commands.run([(30_000, 1, 1), (20_000, 7, 1), (4_000, 50, 1), (2_000, 333, 1)])
