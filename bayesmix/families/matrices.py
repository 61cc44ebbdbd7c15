"""Small dense linear algebra for compiled steps, which may neither allocate nor call BLAS.

A function that takes `n` works on the leading `n` x `n` corner of its matrices. One that takes a tile's `vectors`,
which are items x rows, goes a strip of rows at a time.

Indices are unsigned where it counts, because numba checks a signed one for being negative.
"""

import numpy as np
from numba import uint64

from bayesmix.native import (
    LANES,
    STRIP,
    helper,
    in_a_strip,
    in_all_lanes,
    lanes_at,
    plus,
    plus_product,
    set_lanes,
    strip_at,
    sum_of_lanes,
    times,
)


@helper
def cholesky(work: np.ndarray, n: int) -> bool:
    """Replace a symmetric matrix's lower triangle by its Cholesky factor, with reciprocals on the diagonal.

    The upper triangle is overwritten too. Returns whether the matrix was positive definite.
    """
    for j in range(n):
        pivot = work[j, j]
        work[j, j] = scale = 1.0 / np.sqrt(pivot)
        if not pivot > 0:
            return False
        # By columns, so that no division waits for another.
        for i in range(uint64(j + 1), uint64(n)):
            work[i, j] = work[j, i] = work[i, j] * scale
            for m in range(uint64(j + 1), i + uint64(1)):
                work[i, m] -= work[i, j] * work[j, m]
    return True


@helper
def inverse_cholesky(work: np.ndarray, n: int) -> float:
    """Replace a symmetric matrix by the inverse of its Cholesky factor; return half its log determinant.

    The result is not finite unless the matrix is positive definite.
    """
    half_log_determinant = 0.0 if cholesky(work, n) else np.nan
    for i in range(uint64(n)):
        half_log_determinant -= np.log(work[i, i])
        for j in range(i):
            total = 0.0
            for m in range(j, i):
                total += work[i, m] * work[m, j]
            work[i, j], work[j, i] = -total * work[i, i], 0.0
    return half_log_determinant


@helper
def cross_product(left: np.ndarray, right: np.ndarray, out: np.ndarray, n: int) -> None:
    """out = left.T @ right."""
    if n < LANES:
        for a in range(n):
            for b in range(n):
                out[a, b] = 0.0
                for m in range(n):
                    out[a, b] += left[m, a] * right[m, b]
        return
    # The last block of each axis overlaps the one before it.
    for column in range(0, n, LANES):
        j = uint64(min(column, n - LANES))
        for row in range(0, n, LANES):
            i = uint64(min(row, n - LANES))
            sum0 = sum1 = sum2 = sum3 = in_all_lanes(0.0)
            for m in range(uint64(n)):
                factors, lanes = left[m, i:], lanes_at(right[m, j:], 0)
                sum0 = plus_product(sum0, in_all_lanes(factors[0]), lanes)
                sum1 = plus_product(sum1, in_all_lanes(factors[1]), lanes)
                sum2 = plus_product(sum2, in_all_lanes(factors[2]), lanes)
                sum3 = plus_product(sum3, in_all_lanes(factors[3]), lanes)
            block = out[i:]
            set_lanes(block[0, j:], 0, sum0)
            set_lanes(block[1, j:], 0, sum1)
            set_lanes(block[2, j:], 0, sum2)
            set_lanes(block[3, j:], 0, sum3)


@helper
def transform(square: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """out = square @ vectors."""
    width, n = vectors.shape[1] // STRIP, len(vectors)
    for a in range(uint64(n)):
        for at in range(width):
            total = in_a_strip(0.0)
            for b in range(n):
                total = plus_product(total, in_a_strip(square[a, b]), strip_at(vectors, b * width + at))
            set_lanes(out, a * width + at, total)


@helper
def squared_lengths(lower: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """Of `lower` times each row's vector."""
    width, n = vectors.shape[1] // STRIP, len(vectors)
    for at in range(width):
        total = in_a_strip(0.0)
        # Two entries at once share their loads. Where the items are odd in number, the first has no partner.
        if n % 2:
            first = strip_at(vectors, at)
            total = plus_product(total, in_a_strip(lower[0, 0] ** 2), times(first, first))
        for a in range(n % 2, n, 2):
            entry = following = in_a_strip(0.0)
            for b in range(a + 2):
                strip = strip_at(vectors, b * width + at)
                entry = plus_product(entry, in_a_strip(lower[uint64(a), b]), strip)
                following = plus_product(following, in_a_strip(lower[uint64(a + 1), b]), strip)
            total = plus_product(plus_product(total, entry, entry), following, following)
        set_lanes(out, at, total)


@helper
def add_moments(
    weights: np.ndarray, vectors: np.ndarray, sums: np.ndarray, products: np.ndarray, work: np.ndarray
) -> None:
    """Add the rows' weighted vectors to `sums`, and the lower triangle of their outer products to `products`.

    `work` has room for two of the `weights`.
    """
    width, n = vectors.shape[1] // STRIP, len(vectors)
    # Two rows by two columns share their loads. Where the items are odd in number, the last is its own partner.
    for top in range(0, n, 2):
        bottom = min(top + 1, n - 1)
        for a in range(top, bottom + 1):
            total = in_a_strip(0.0)
            for at in range(width):
                weighted = times(strip_at(weights, at), strip_at(vectors, a * width + at))
                set_lanes(work, (a - top) * width + at, weighted)
                total = plus(total, weighted)
            sums[uint64(a)] += sum_of_lanes(total)
        for left in range(0, top + 1, 2):
            right = min(left + 1, n - 1)
            top_left = top_right = bottom_left = bottom_right = in_a_strip(0.0)
            for at in range(width):
                of_top, of_bottom = strip_at(work, at), strip_at(work, width + at)
                of_left, of_right = strip_at(vectors, left * width + at), strip_at(vectors, right * width + at)
                top_left = plus_product(top_left, of_top, of_left)
                top_right = plus_product(top_right, of_top, of_right)
                bottom_left = plus_product(bottom_left, of_bottom, of_left)
                bottom_right = plus_product(bottom_right, of_bottom, of_right)
            products[uint64(top), uint64(left)] += sum_of_lanes(top_left)
            if left < top:
                products[uint64(top), uint64(right)] += sum_of_lanes(top_right)
            if top < bottom:
                products[uint64(bottom), uint64(left)] += sum_of_lanes(bottom_left)
                products[uint64(bottom), uint64(right)] += sum_of_lanes(bottom_right)


@helper
def diagonalise(work: np.ndarray, vectors: np.ndarray, n: int) -> None:
    """Jacobi's method: leave a symmetric matrix's eigenvalues on its diagonal, its eigenvectors in rows."""
    for i in range(n):
        for j in range(n):
            vectors[i, j] = 1.0 if i == j else 0.0
    for _ in range(40):
        settled = True
        for p in range(n):
            for q in range(p):
                if work[p, q] * work[p, q] > 1e-26 * (abs(work[p, p]) + 1) * (abs(work[q, q]) + 1):
                    settled = False
                    _rotate(work, vectors, n, p, q)
        if settled:
            return


@helper
def _rotate(work: np.ndarray, vectors: np.ndarray, n: int, p: int, q: int) -> None:
    ratio = (work[q, q] - work[p, p]) / (2 * work[p, q])
    tangent = (1.0 if ratio >= 0 else -1.0) / (abs(ratio) + np.sqrt(ratio * ratio + 1))
    cos = 1 / np.sqrt(tangent * tangent + 1)
    sin = tangent * cos
    for m in range(n):
        work[m, p], work[m, q] = cos * work[m, p] - sin * work[m, q], sin * work[m, p] + cos * work[m, q]
    for m in range(n):
        work[p, m], work[q, m] = cos * work[p, m] - sin * work[q, m], sin * work[p, m] + cos * work[q, m]
        above, below = vectors[p, m], vectors[q, m]
        vectors[p, m], vectors[q, m] = cos * above - sin * below, sin * above + cos * below
