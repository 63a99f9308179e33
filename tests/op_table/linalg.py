"""Products and linear algebra."""

import numpy as np
from hypothesis import strategies as st
from numpy import linalg

import minigrad as mg
from minigrad.check import strategies as draws
from tests.op_table.rows import flat, forms, reduction, row

forms(
    [(2, 3), (3, 2), (3,)],
    lambda a, b, v: flat([np.inner(a, v), np.inner(v[0], b), np.vdot(a, b), (a + 0 * b.T).dot(b)]),
    lambda a, b, v: flat([np.outer(a, v), linalg.outer(v, b[0])]),
    lambda a, b, v: flat([np.tensordot(a, b, k) for k in (0, 1, ([1, 0], [0, 1]), (0, -1))]),
    lambda a, b, v: flat(
        [linalg.tensordot(a, b.T), linalg.matmul(a, v), linalg.multi_dot([a, b, a, v])]
    ),
    lambda a, b, v: flat([np.vecdot(a, v), linalg.vecdot(b, a.T, axis=0)]),
    lambda a, b, v: flat([np.matvec(a, v), np.vecmat(v, b)]),
    lambda a, b, v: flat([np.kron(a, b), np.kron(v, a), np.kron(v[0], v)]),
    lambda a, b, v: flat([np.cross(a, v), np.cross(a, b, axisb=0, axisc=0), linalg.cross(v, a)]),
    lambda a, b, v: flat([np.trace(a, 1), b.trace(), linalg.trace(a[None] * v, offset=1)]),
    lambda a, b, v: (
        np.einsum(a, [0, 1], b, [1, 2], [2, 0]) + np.einsum(b, [..., 0], v, [...]).sum()
    ),
    name="products",
)


@row
def einsum(draw):
    sizes = dict(zip("iJk", draw(draws.shapes(3, 3, 1)), strict=True))
    words = draw(st.lists(st.text("iJk", max_size=3), min_size=1, max_size=3))
    shapes = [tuple(sizes[c] for c in word) for word in words]
    output = draw(st.permutations(sorted(set("".join(words)))))[: draw(st.integers(0, 3))]
    if draw(st.booleans()):  # broadcasting, under the dots and under a label
        leading = draw(draws.broadcastable_shapes(len(words), max_dims=1, min_side=1, max_side=2))
        shapes = [a + b for a, b in zip(leading, shapes, strict=True)]
        shapes[0] = (1,) * len(shapes[0]) if draw(st.booleans()) else shapes[0]
        words, output = [f"...{word}" for word in words], [*output, "..."]
    subscripts = ", ".join(words) + draw(st.sampled_from(["", "->" + "".join(output)]))
    return lambda *xs: np.einsum(subscripts, *xs), draw(draws.operands(shapes))


def on_matrices(name, shapes, *functions, values=draws.matrices):
    for shape in shapes:
        forms([shape, shape[-2:-1]], *functions, name=name, values=values)


def signless(vectors):
    return vectors * vectors[..., :1, :].conj()


SQUARE = (1, 1), (3, 3), (2, 2, 2)
on_matrices(
    "systems",
    SQUARE,
    linalg.solve,
    lambda a, b: linalg.solve(a, np.stack([b, b * b], -1)),
    lambda a, b: linalg.inv(a) * b,
    lambda a, b: linalg.det(a * b),
    mg.grad(lambda a, b: linalg.det(a * b).sum()),
    lambda a, b: flat(linalg.slogdet(a)) * b[0],
    lambda a, b: flat([linalg.matrix_power(a / 2, n) * b for n in (0, 5, -2)]),
)
on_matrices("cond", [(2, 2, 2)], lambda a, b: flat([linalg.cond(a, p) for p in (None, -2, "fro")]))
forms(
    [(3, 2), (2, 3)],
    lambda a, b: linalg.det(a @ b),
    lambda a, b: linalg.det(a[:, :1] @ b[:1]),
    name="singular",
    low=-1,
    high=1,
)
on_matrices(
    "symmetric",
    SQUARE,
    lambda a, b: linalg.cholesky(a) @ b,
    lambda a, b: linalg.cholesky(a, upper=True) @ b,
    lambda a, b: linalg.eigvalsh(a, "U") * b,
    lambda a, b: signless(linalg.eigh(a).eigenvectors) * linalg.eigh(a)[0][..., None, :] * b,
    values=draws.positive_definite,
)


def singular_vectors(a, b):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return flat([signless(u) * b[0], s, signless(vh.mT), u @ vh])


on_matrices(
    "rectangular",
    [(3, 2), (2, 3), (2, 2, 2)],
    singular_vectors,
    lambda a, b: linalg.pinv(a) @ b,
    lambda a, b: (linalg.svdvals(a) + linalg.svd(a, compute_uv=False)) * b[0],
    lambda a, b: flat([linalg.matrix_norm(a, ord=k) * b[0] for k in ("fro", "nuc", 2, -2)]),
)


def triangular_factors(a, b):
    """NumPy's signs jump where a column is triangular already, so the diagonal cancels them."""
    q, r = linalg.qr(a)
    signs = linalg.diagonal(linalg.qr(a, "r"))
    return flat([q * signs[..., None, :] * b[0], r * signs[..., None]])


on_matrices("qr", [(3, 2), (2, 3), (2, 2, 2)], triangular_factors)
on_matrices("qr", [(3, 2)], mg.grad(lambda a, b: triangular_factors(a, b).sum()))


def eigenpairs(a, b):
    """The order, and the sign of a vector, are LAPACK's choice."""
    w, v = linalg.eig(a / 4 + TURNING)
    order = np.argsort(w.imag + w.real / 4)[..., None, :]
    w, v = (np.take_along_axis(x, order, -1) for x in (w[..., None, :], v * v))
    return flat([w.real * b, w.imag, v.real, v.imag])


TURNING = np.float32([[0, -6, 1], [2, 0, 0], [1, 0, 5]])
on_matrices(
    "eig",
    [(3, 3), (2, 3, 3)],
    eigenpairs,
    lambda a, b: abs(linalg.eigvals(a / 4 + TURNING.T * b[0] ** 0)).max(-1),
    lambda a, b: np.sort(linalg.eigvals(a / 4 + np.diag(np.float32([-4, 0, 4]))).real) * b,
)
on_matrices(
    "lstsq",
    [(4, 2), (2, 3), (2, 2)],
    lambda a, b: flat([x for x in linalg.lstsq(a, b) if np.ndim(x)]),
    lambda a, b: flat(linalg.lstsq(a, np.stack([b, b * b], 1), rcond=-1)[:2]),
    mg.grad(lambda a, b: linalg.lstsq(a, b)[0].sum()),
)
forms([(3,), (2,)], lambda a, b: linalg.pinv(np.outer(a, b), 1e-6), name="low rank", low=0.5)


def product_gradient(x):
    return mg.grad(lambda x: np.sum(np.cumprod(x) ** 2) + np.prod(x) ** 2)(x)


forms(
    [(4,)],
    product_gradient,
    lambda x: mg.jvp(product_gradient, [x], [x[::-1]])[1],
    name="derivatives of products",
    low=0.5,
    high=1.2,
)

APART = np.float32([[0, 9, -12], [-12, 18, 36]])  # keeps the sums of rows and columns from tying
reduction("vector_norm", linalg.vector_norm, low=0.3)
forms(
    [(2, 3)],
    lambda x: flat([linalg.norm(x, k, 1) for k in (None, 1, 3, 0.5, -1, np.inf, -np.inf, 0)]),
    lambda x: flat(
        [linalg.norm(x + APART, k, (1, 0), True) for k in (None, 1, -1, np.inf, -np.inf)]
    ),
    lambda x: linalg.norm(x[None]) + linalg.norm(x[0], 2),
    name="norm",
    low=-3,  # of one sign, so that no two magnitudes tie
    high=-0.3,
)
