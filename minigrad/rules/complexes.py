"""Complex values, between real inputs and a real result L.

The gradient `g` at a complex z is such that dL = Re(g·dz). The rule of a holomorphic op is then the
same as for real numbers, and a real input takes the real part of its share.
"""

from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules import arithmetic
from minigrad.rules.layouts import laid_like
from minigrad.rules.reductions import Axis, axes_of
from minigrad.rules.shapes import valued

# These only move, pick, add and multiply entries.
_LINEAR = Kind.VIEW, Kind.COPY, Kind.SCATTER, Kind.REDUCE, Kind.MATMUL
# Any other op refuses to give a complex result, unless it is entered here.
COMPLEX = {valued, *(x for x in vars(arithmetic).values() if isinstance(x, Primitive))}


def is_complex(x: Any) -> bool:
    return bool(x.dtype.kind == "c")


def flows_through(op: Primitive, result: Any) -> bool:
    """Tell whether a result that is no float has a gradient. A user's op checks for itself."""
    if is_complex(result) and not (op in COMPLEX or op.kind in _LINEAR or op.has_effects):
        raise TypeError(
            f"{op.name} has no gradient rule for complex numbers: "
            "give it z.real, z.imag or abs(z), or define it with mg.primitive"
        )
    return is_complex(result)


def _part(name: str, rule: Any) -> Primitive:
    """The part lies in memory as NumPy's does, but in a copy: a MAP is never a view."""
    return Primitive(
        lambda z: getattr(laid_like(np.array(z), z) if z.shape else z, name),
        rule,
        kind=Kind.MAP,
        name=name,
    )


real_part = _part("real", lambda g, out, z: g)
imag_part = _part("imag", lambda g, out, z: g * -1j)
conjugate = Primitive(np.conjugate, lambda g, out, z: conj(g))


def _from_parts(real: Any, imag: Any) -> Any:
    z = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, 1j))
    z.real, z.imag = real, imag  # 1j·∞ would be NaN
    return z[()]


from_parts = Primitive(
    _from_parts, lambda g, *_: g, lambda g, *_: g * 1j, kind=Kind.MAP, name="complex"
)


def conj(x: Any) -> Any:
    return conjugate(x) if x.dtype.kind == "c" else x


def real(x: Any) -> Any:
    return real_part(x) if x.dtype.kind == "c" else x


def adjoint(a: Any) -> Any:
    return conj(a.mT)


def cast(share: Any, dtype: np.dtype[Any]) -> Any:
    """Give a share the dtype of its input."""
    return (share if dtype.kind == "c" else real(share)).astype(dtype)


def side_by_side(x: Any, axis: Axis) -> Any:
    """Return real numbers with the same sum of squares along `axis`."""
    if not is_complex(x):
        return x
    axes = axes_of(x, axis)
    return np.concatenate([real_part(x), imag_part(x)], axes[0]) if axes else abs(x)


def scaled(x: Any, n: Any) -> Any:
    """Return x·2ⁿ for a plain array, as `ldexp` does for real ones only."""
    return _from_parts(scaled(x.real, n), scaled(x.imag, n)) if is_complex(x) else np.ldexp(x, n)


def _direction_rule(g: Any, out: Any, z: Any) -> Any:
    return np.where(z == 0, 0, imag_part(g * out) * 1j / np.where(z == 0, 1, z))


direction = Primitive(lambda z: np.sign(z), _direction_rule, kind=Kind.MAP, name="sign")
COMPLEX |= {conjugate, from_parts, direction}


@implements(np.sign)
def sign(x: Any) -> Any:
    return direction(x) if is_complex(x) else np.sign(plain(x))


@implements(np.real_if_close)
def real_if_close(a: Any, tol: float = 100) -> Any:
    if not is_complex(a):
        return a
    limit = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return a.real if np.all(abs(imag_part(plain(a))) < limit) else a


def _widening(function: Any, op: np.ufunc) -> None:
    """`np.emath` turns to complex numbers where real ones would give NaN."""
    implements(function)(lambda x: op(as_array(x).astype(function(plain(x)).dtype)))


for _name in "sqrt", "log", "log2", "log10", "arcsin", "arccos", "arctanh":
    _widening(getattr(np.emath, _name), getattr(np, _name))
