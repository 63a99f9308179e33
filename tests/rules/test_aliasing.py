"""Which results are views, and how new ones lie in memory. The op table's arrays are too thin."""

import numpy as np
import pytest

from tests.checks import assert_aliases_alike

ALONG = "sum prod mean var std max min ptp median average nansum nanprod nanmean nanvar nanstd"
ALONG += " nanmax nanmin cumsum cumprod sort diff gradient trapezoid flip linalg.norm unstack"
METHODS = "copy flatten ravel squeeze conj transpose diagonal cumsum"
CALLS = [
    *(f"np.{name}(x, axis={axis})" for name in ALONG.split() for axis in (0, 1, -1)),
    *(f"np.{name}(x[0, 0], axis=0)" for name in ALONG.split()),
    *(f"np.{name}(x[0, 0], x[0, 1])" for name in ("dot", "inner", "vdot", "vecdot")),
    *("x.max(initial=0)", "np.einsum('i,i', x[0, 0], x[0, 0])", "np.corrcoef(x[0, 0])"),
    *(f"x.{name}()" for name in METHODS.split()),
    *(f"x.{name}(1, keepdims=True)" for name in ("sum", "prod", "mean", "var", "std", "max")),
    *(f"x.{name}('F')" for name in ("copy", "flatten", "ravel")),
    *(f"np.{name}([x, x])" for name in ("stack", "hstack", "vstack", "dstack", "block")),
    *(f"np.{name}(x)" for name in ("zeros_like", "ones_like", "nan_to_num", "sinc", "tril")),
    *(f"np.{name}(x)" for name in ("atleast_1d", "atleast_3d", "real", "conj", "copy", "trace")),
    *(f"np.linalg.{name}(x[..., :3])" for name in ("inv", "pinv", "svd", "eigh", "svdvals")),
    *(f"np.einsum('{s}', x)" for s in ("ijk", "ijk->kij", "ijk->ki", "...k->k...")),
    *(f"np.einsum('{s}', x, x)" for s in ("ijk,ijk->ijk", "ijk,ilk->ijl", "ijk,ilk->lji")),
    *("x.T", "x.mT", "x.real", "+x", "x[0]", "x[np.array(0)]", "x[np.int64(0)]", "x[:, [0, 1]]"),
    *("x[...]", "x[()]", "x[True]", "x[x[..., 0] < 9]", "x.flat[1:5]", "x.swapaxes(0, 1)"),
    *("x.reshape(6, 4)", "x.reshape(2, 12)", "x.reshape(6, 4, order='F')", "x.reshape(x.shape)"),
    *("x.astype(float)", "x.astype(float, copy=False)", "x.astype('f')", "x.clip()", "x.clip(1)"),
    *("x.take([0, 1], 1)", "x.take(0, 1)", "x.repeat(2, 1)", "x.dot(x[0].T)", "x.trace(0, 1, 2)"),
    *("x.ravel('K')", "x.swapaxes(0, 1).ravel('K')", "x[::-1].ravel('K')", "np.partition(x, 1)"),
    *("x.sum(1, where=x > 1.2)", "x.max(1, initial=0)", "x.sum(())", "np.diff(x, 0)"),
    *(
        "np.full_like(x, x[0, 0, 0])",
        "np.zeros_like(x, order='C')",
        "np.ones_like(x, shape=(2, 3))",
    ),
    *("np.quantile(x, 0.3, 1)", "np.quantile(x, [0.3, 0.6], 1)", "np.median(x, 1, keepdims=True)"),
    *("np.where(x > 1.5, x, 0)", "np.select([x > 1.5], [x])", "np.pad(x, 1, constant_values=2)"),
    *("np.insert(x, 1, 0, 1)", "np.append(x, x, 1)", "np.kron(x, x)", "np.vecdot(x, x, axis=1)"),
    *("np.matvec(x, x[0, 0])", "np.vecmat(x[0, :, 0], x)", "np.cross(x, x, axis=1)", "x @ x.mT"),
    *("np.dot(x, 2)", "np.dot(x[0], 2)", "np.inner(x, x)", "np.add.outer(x[0], x[1])"),
    *("np.interp(x, [1, 2], [3, 5])", "np.polyval([1, 2], x)", "np.linspace(x, 2, 3, axis=1)"),
    *("np.meshgrid(x[0, 0], x[0, 1], sparse=True, copy=False)", "np.broadcast_arrays(x, x[0])"),
    *("np.einsum('ii->i', x[0, :, :3])", "np.linalg.matrix_power(x[..., :3], 1)", "np.modf(x)"),
    *("np.linalg.matrix_power(x[..., :3], 0)", "np.linalg.solve(x[..., :3], x[0, :, 0])"),
    *("np.average(x, 1, x[0, :, 0], returned=True)", "np.corrcoef(x[0])", "np.cov(x[0].T)"),
    *("np.linalg.lstsq(x[0].T, x[1].T)[0]", "np.correlate(x[0, 0, :2], x[0, 1], 'full')"),
]


@pytest.mark.parametrize("call", CALLS)
def test_a_result_is_a_view_or_new_as_in_numpy(call):
    f = eval(f"lambda x: {call}", {"np": np})
    assert_aliases_alike(f, f, [np.random.default_rng(0).uniform(1, 2, (2, 3, 4))])
