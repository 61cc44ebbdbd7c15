"""Small dense linear algebra for compiled steps, which may neither allocate nor call BLAS.

Each function works on the leading `n` x `n` corner of its matrices.
"""

import numpy as np

from bayesmix.native import helper


@helper
def inverse_cholesky(work: np.ndarray, n: int) -> float:
    """Replace a symmetric matrix by the inverse of its Cholesky factor; return half its log determinant.

    The result is not finite unless the matrix is positive definite.
    """
    half_log_determinant = 0.0
    for i in range(n):
        for j in range(i + 1):
            rest = work[i, j]
            for m in range(j):
                rest -= work[i, m] * work[j, m]
            work[i, j] = np.sqrt(rest) if i == j else rest / work[j, j]
        half_log_determinant += np.log(work[i, i])
    for i in range(n):
        work[i, i] = 1.0 / work[i, i]
        for j in range(i):
            total = 0.0
            for m in range(j, i):
                total += work[i, m] * work[m, j]
            work[i, j], work[j, i] = -total * work[i, i], 0.0
    return half_log_determinant


@helper
def product(left: np.ndarray, right: np.ndarray, out: np.ndarray, n: int) -> None:
    for i in range(n):
        for j in range(n):
            out[i, j] = 0.0
        for m in range(n):
            factor = left[i, m]
            for j in range(n):
                out[i, j] += factor * right[m, j]


@helper
def lower_gram(lower: np.ndarray, out: np.ndarray, n: int) -> None:
    """out = lower.T @ lower."""
    for i in range(n):
        for j in range(i + 1):
            total = 0.0
            for m in range(i, n):
                total += lower[m, i] * lower[m, j]
            out[i, j], out[j, i] = total, total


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
