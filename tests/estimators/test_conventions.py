"""scikit-learn's own checks, with those that its standard run leaves out."""

import pytest
from sklearn.utils import estimator_checks as checks
from sklearn.utils import get_tags

import mahalo

# The checks fit tiny, degenerate data, of which the library rightly warns.
pytestmark = pytest.mark.filterwarnings("ignore::mahalo.DataWarning")

RESCALERS = [
    mahalo.Rescaler(),
    mahalo.Rescaler("diagonal", origin=0),
    mahalo.Rescaler(n_components=1),
    mahalo.Rescaler("low-rank", power=0.5),
]
ESTIMATORS = [
    *RESCALERS,
    # The checks want outliers among clean rows, so alpha is one that finds some.
    mahalo.OutlierDetector(alpha=0.1),
    mahalo.GaussianClassifier(),
    mahalo.GaussianClassifier("diagonal", pooled=True),
    mahalo.CrossEntropyClustering(),
    mahalo.Imputer(),
]


def expected_failures(estimator):
    failures = {}
    if not get_tags(estimator).input_tags.sparse:
        failures["check_sample_weight_equivalence_on_sparse_data"] = (
            "scikit-learn 1.6 runs this even on estimators that refuse sparse rows."
        )
    if isinstance(estimator, mahalo.OutlierDetector):
        failures |= {
            "check_outliers_fit_predict": "fit_predict judges rows by the law for fitted rows, and "
            "predict by the law for new ones, so a row near the cutoff can differ."
        }
    return failures


@checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_standard_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", RESCALERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_output_names_and_containers(estimator, check):
    check("Rescaler", estimator)
