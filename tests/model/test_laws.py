import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mahalo.model import laws


@pytest.mark.parametrize("rank", [1, 2, 3, 16, 768])
@pytest.mark.parametrize("count", [800, 5_000, 100_000])
def test_many_p_values_match_the_exact_laws(rng, rank, count):
    # Nearer 0, at rank 1, the law itself is only as exact as 1 - D² / n.
    squared = 1e-3 + rng.chisquare(rank, 9000) * rng.uniform(0.5, 2, 9000)
    squared = np.append(squared, [0, np.inf, np.nan])
    ranks = np.where(rng.random(len(squared)) < 0.05, max(rank - 1, 1), rank)
    fitted = stats.beta.sf(squared / (count - 1), ranks / 2, (count - ranks - 1) / 2)
    new = stats.f.sf(squared * (count - ranks) / (ranks * (count + 1)), ranks, count - ranks)
    close = {"rtol": 1e-9, "atol": 1e-280}
    assert_allclose(laws.fitted_row_p_values(squared, ranks, count), fitted, **close)
    assert_allclose(laws.new_row_p_values(squared, ranks, count), new, **close)
    known = stats.chi2.sf(squared, ranks)
    assert_allclose(laws.new_row_p_values(squared, ranks, None), known, rtol=1e-10, atol=1e-280)
