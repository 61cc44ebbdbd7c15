"""The kernel's linear algebra against NumPy's, at sizes on both sides of every block's edge."""

import numba
import numpy as np
import pytest

from bayesmix.families.matrices import add_moments, cross_product, inverse_cholesky, squared_lengths

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 13]


@numba.njit
def invert(work, precision, n):
    half_log_determinant = inverse_cholesky(work, n)
    cross_product(work, work, precision, n)
    return half_log_determinant


@numba.njit
def multiply(left, right, out, n):
    cross_product(left, right, out, n)


@numba.njit
def pass_over(lower, vectors, weights, lengths, sums, products):
    squared_lengths(lower, vectors, lengths)
    add_moments(weights, vectors, sums, products, np.empty(2 * len(weights)))


@pytest.mark.parametrize("n", SIZES)
def test_a_corner_is_inverted_and_the_rest_left_alone(n):
    covariance = np.cov(np.random.default_rng(n).normal(size=(15, 40)))
    work, precision = covariance.copy(), covariance.copy()
    assert invert(work, precision, n) == pytest.approx(np.linalg.slogdet(covariance[:n, :n])[1] / 2)
    expected = covariance.copy()
    expected[:n, :n] = np.linalg.inv(np.linalg.cholesky(covariance[:n, :n]))
    np.testing.assert_allclose(work, expected, atol=1e-12)
    expected[:n, :n] = np.linalg.inv(covariance[:n, :n])
    np.testing.assert_allclose(precision, expected, atol=1e-12)


@pytest.mark.parametrize("last", [1.0, 0.5, np.nan])
def test_a_matrix_that_is_not_positive_definite_has_no_determinant(last):
    assert not np.isfinite(invert(np.array([[1.0, 1.0], [1.0, last]]), np.zeros((2, 2)), 2))


@pytest.mark.parametrize("n", SIZES)
def test_the_left_matrix_is_transposed(n):
    left, right, out = np.random.default_rng(n).normal(size=(3, n, n))
    multiply(left, right, out, n)
    np.testing.assert_allclose(out, left.T @ right, atol=1e-12)


@pytest.mark.parametrize("n_rows", [16, 48])
@pytest.mark.parametrize("n", [1, 2, 5, 8])
def test_lengths_and_weighted_sums_of_a_tile(n, n_rows):
    rng = np.random.default_rng(n)
    lower, vectors, weights = np.tril(rng.normal(size=(n, n))), rng.normal(size=(n, n_rows)), rng.random(n_rows)
    lengths, sums, products = np.empty(n_rows), np.ones(n), np.ones((n, n))
    pass_over(lower, vectors, weights, lengths, sums, products)
    np.testing.assert_allclose(products, 1 + np.tril(vectors * weights @ vectors.T))
    np.testing.assert_allclose(lengths, ((lower @ vectors) ** 2).sum(axis=0))
    np.testing.assert_allclose(sums, 1 + vectors @ weights)
