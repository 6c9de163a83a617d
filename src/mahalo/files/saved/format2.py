"""The records of format 2 that differ from today's. All others are read as they are stated now.

A record that only gained fields is listed in `_ADDED`. For one that changed otherwise, or whose
class is gone, its old statement stands here under `formerly`, above a function that takes the
fields and gives today's object. The records that it refers to have become objects by then.
"""

import functools
from typing import Any

import numpy as np

from mahalo.files.saved import ranks_and_tail  # noqa: F401
from mahalo.files.saved.checking import Json
from mahalo.model.components import Components
from mahalo.model.density import LAW, Density
from mahalo.persistence import STATEMENTS, Statement, stated_in
from mahalo.tasks.outliers.gaussian_test import GaussianTest
from mahalo.tasks.outliers.mixture_test import EDGE, MixtureTest

# By record, the value of each field that format 2 lacks, as the header would hold it.
_ADDED: dict[str, dict[str, Json]] = {
    "full": {"root": None},
    "fitted tail": {"least": 1.0},
    "series test": {"profile": None},
    "outlier model": {"schema": None},
    "mixture": {"encoding": None, "correction": None},
}

_FORMER: dict[str, Statement] = {}
formerly = functools.partial(stated_in, _FORMER)


def migrate(records: list[Json]) -> tuple[list[Json], dict[str, Statement]]:
    """The records with the fields that they lack, and the statements to read them by."""
    for record in records:
        record["fields"] |= _ADDED.get(record["class"], {})
    return records, STATEMENTS | _FORMER


@formerly(
    "populations",
    shares="tuple[float]",
    far_groups="tuple[float, far]",
    far_p_values="tuple[float, far]",
)
def _populations(**_: Any) -> None:
    """They served only the summary of the fitted rows."""


@formerly(
    "gaussian test: test[d]",
    gaussian="gaussian[u]",
    used="index[d][u]",
    description="str",
    rows="float",
    law="law | None",
    ddof="float",
    two_valued="dict[index[d], tuple[float]]",
    populations="populations",
)
def _gaussian_test(populations: None, **fields: Any) -> GaussianTest:
    return GaussianTest(**fields)


@formerly(
    "soft minimum",
    gaussians="tuple[gaussian[d], k]",
    warps="warps[d] | None",
    sizes="float[k]",
    log_heights="float[k]",
)
def _density(gaussians: Any, warps: Any, sizes: Any, log_heights: Any) -> Density:
    components = Components(gaussians, sizes / sizes.sum(), (LAW,) * len(sizes), warps)
    return Density(components, float(sizes.sum()), log_heights)


@formerly(
    "mixture test: test[d]",
    gaussian="gaussian[d]",
    components="soft_minimum",
    tail="fitted_tail",
    description="str",
    rows="float",
    drawn="float",
    clean="bool",
    strict="bool",
    depths="float[_]",
    populations="populations",
)
def _mixture_test(components: Density, populations: None, **fields: Any) -> MixtureTest:
    edge = float(fields["tail"].fitted_radius(np.array(1 - EDGE))) ** 2
    measured = fields["gaussian"]._covariance.kept
    return MixtureTest(measured=measured, density=components, edge=edge, **fields)
