"""Whole commands on shapes that the targets do not name."""

from benchmarks.commands import every_command
from benchmarks.harness import header


def run():
    header()
    for shape in ((30_000, 1), (20_000, 7), (4_000, 50), (2_000, 333)):
        every_command(*shape, target=1)
