import numpy as np
import pytest
from scipy import stats

from bayesmix.auxiliary import classical
from bayesmix.errors import DataError


@pytest.mark.parametrize("n_classes", [2, 3])
def test_counts_have_the_degrees_of_freedom_of_repeated_rows(n_classes):
    rng = np.random.default_rng(0)
    indicators, counts = np.eye(n_classes)[:, np.arange(12) % n_classes], rng.integers(1, 9, 12)
    outcome, covariates, rows = rng.normal(size=12), rng.normal(size=(12, 2)), np.repeat(np.arange(12), counts)
    means, test = classical.compare_means(indicators, outcome, covariates, counts.astype(float))
    plain, plain_test = classical.compare_means(
        indicators[:, rows], outcome[rows], covariates[rows], np.ones(len(rows))
    )
    assert test == pytest.approx(plain_test)
    assert means.df == len(rows) - n_classes - 2
    np.testing.assert_allclose(means.covariance, plain.covariance)


def test_a_billion_people_need_no_rows_of_their_own():
    _, test = classical.compare_means(np.eye(2).repeat(2, axis=1), np.arange(4.0), np.empty((4, 0)), np.full(4, 25e7))
    assert test["df"] == 10**9 - 2
    assert test["statistic"] == pytest.approx(-2 * np.sqrt(10**9 - 2))


@pytest.mark.parametrize("count", [1.0, 5.0])
def test_an_exact_fit_is_refused(count):
    with pytest.raises(DataError, match="nothing to test"):
        classical.compare_means(np.eye(2), np.array([-1.0, 1.0]), np.empty((2, 0)), np.full(2, count))


def test_an_empty_cell_stays_empty_and_a_tiny_p_is_not_zero():
    crosstab = np.array([[200.0, 0], [30, 170]])
    test, reference = classical.compare_shares(crosstab)[1], stats.chi2_contingency(crosstab, correction=False)
    np.testing.assert_allclose([test["statistic"], test["p"]], reference[:2])
