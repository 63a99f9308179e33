"""NumPy's linear algebra for arrays of mpmath's numbers: an oracle that owes nothing to LAPACK."""

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 100
array = np.vectorize(lambda x: mp.mpf(float(x)), [object])
exp = np.vectorize(mp.exp, [object])


def _matrix(a):
    return mp.matrix(a.tolist())


def _array(matrix):
    return np.array(matrix.tolist(), object)


def det(a):
    if len(a) == 1:
        return a[0, 0]
    return sum((-1) ** j * a[0, j] * det(np.delete(a[1:], j, 1)) for j in range(len(a)))


def slogdet(a):
    return det(a) / abs(det(a)), mp.log(abs(det(a)))


def inv(a):
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for i in range(len(a))] for j in range(len(a))]
    cofactors = [[(-1) ** (i + j) * det(m) for i, m in enumerate(r)] for j, r in enumerate(minors)]
    return np.array(cofactors) / det(a)


def solve(a, b):
    return inv(a) @ b


def matrix_power(a, n):
    return np.linalg.matrix_power(inv(a) if n < 0 else a, abs(n))


def _symmetric(a, triangle):
    return np.where(np.tri(len(a), dtype=bool) == (triangle == "L"), a, a.T)


def cholesky(a, upper=False):
    lower = _array(mp.cholesky(_matrix(_symmetric(a, "U" if upper else "L")), tol=0))
    return lower.T if upper else lower


def eigh(a, UPLO="L"):
    w, v = mp.eigsy(_matrix(_symmetric(a, UPLO)))
    return _array(w)[:, 0], _array(v)


def eigvalsh(a, UPLO="L"):
    return _array(mp.eigsy(_matrix(_symmetric(a, UPLO)), eigvals_only=True))[:, 0]


def qr(a):
    """Gram-Schmidt, so that the diagonal of R is positive."""
    q = []
    for column in a.T[: len(a)]:
        rest = column - sum(x * (x @ column) for x in q)
        q.append(rest / mp.sqrt(rest @ rest))
    return np.transpose(q), np.array(q) @ a


def eig(a):
    unit = abs(a).max() or 1  # mpmath takes tiny entries for 0
    w, v = mp.eig(_matrix(a / unit))
    return np.array(w, object) * unit, _array(v)


def eigvals(a):
    return eig(a)[0]


real = np.vectorize(mp.re, [object])


def svd(a, full_matrices):
    if len(a) < len(a.T):
        v, s, uh = svd(a.T, full_matrices)
        return uh.T, s, v.T
    u, s, vh = map(_array, mp.svd_r(_matrix(a)))
    return u, s[:, 0], vh


def svdvals(a):
    return _array(mp.svd_r(_matrix(a if len(a) > len(a.T) else a.T), compute_uv=False))[:, 0]


def matrix_norm(a, ord):
    return {"nuc": sum, 2: max, -2: min}[ord](svdvals(a))


def pinv(a, rcond):
    u, s, vh = svd(a, False)
    return vh.T * [1 / x if x > max(rcond * s[0], 1e-25 * s[0]) else 0 for x in s] @ u.T


def lstsq(a, b, rcond):
    x = pinv(a, rcond) @ b
    return x, np.sum((a @ x - b) ** 2, 0, keepdims=True)
