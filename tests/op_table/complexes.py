"""What only complex numbers need. `check_complex` tries all other rows on them too."""

import numpy as np
from numpy import fft

from tests.op_table.rows import flat, forms, together


def parts(z):
    return np.stack([np.real(z), np.imag(z)])


def of_complex(f):
    return together(lambda x, y: parts(f(x + 1j * y)))


def with_written_parts(z):
    w = z * z
    real, last = w.real, w[-1].imag
    w.imag[0, ::2] = z.real[1, :2]
    w.T.real[1] *= 2
    w[1].imag = abs(z[0])
    w *= z
    return w * real + last


forms(
    [(2, 3), (3,)],
    *map(
        of_complex,
        [
            lambda z: np.sign(z) + np.angle(z) * z.conjugate() + np.angle(z.real, deg=True),
            lambda z: np.real_if_close(z) + np.real_if_close(z + z.conj()),
            with_written_parts,
            lambda z: flat([f(-1 - abs(z)) for f in (np.emath.sqrt, np.emath.log, np.emath.log2)]),
            lambda z: np.emath.log10(-abs(z)) + np.emath.sqrt(abs(z)) + np.emath.arctanh(z),
            lambda z: np.emath.arcsin(1.5 + abs(z)) * np.emath.arccos(-1.5 - abs(z)),
            lambda z: np.linalg.slogdet(z[:, :2] + 9 * np.eye(2, dtype=bool))[0],
        ],
    ),
    name="complex",
    low=0.3,
    high=2,
)

WAYS = {}, {"n": 5, "norm": "ortho"}, {"n": 2, "norm": "forward"}, {"n": 4, "axis": 0}, {"n": 1}
GRIDS = {}, {"s": (3, 2), "axes": (-1, 0), "norm": "ortho"}
for functions, ways in [
    ((fft.fft, fft.ifft, fft.irfft, fft.hfft), WAYS),
    ((fft.fft2, fft.ifft2, fft.irfft2, fft.fftn, fft.ifftn, fft.irfftn), GRIDS),
    ((fft.fftshift, fft.ifftshift), [{}, {"axes": 1}]),
]:
    for f in functions:
        transform = of_complex(lambda z, f=f, ways=ways: flat([f(z, **way) for way in ways]))
        forms([(2, 3), (3,)], transform, name=f.__name__)
for f, ways in {fft.rfft: WAYS, fft.ihfft: WAYS, fft.rfft2: GRIDS, fft.rfftn: GRIDS}.items():
    forms(
        [(2, 3)], lambda x, f=f, ways=ways: parts(flat([f(x, **w) for w in ways])), name=f.__name__
    )
