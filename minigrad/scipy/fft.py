"""scipy.fft's Fourier transforms for tensors, which are NumPy's."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import scipy.fft

from minigrad.core.arrays import as_array
from minigrad.scipy.swap import passing_on, swapped

__getattr__, __dir__ = passing_on(__name__)


def _transform(name: str, /, x: Any, *args: Any, **options: Any) -> Any:
    """The options after `norm` only tell SciPy how to compute."""
    kept = {k: value for k, value in options.items() if k not in ("overwrite_x", "workers")}
    if name[-1] in "2n":  # SciPy also takes one number for the sizes or the axes
        kept = dict(zip(("s", "axes", "norm"), args, strict=False), **kept)
        args, kept = (), {k: (x,) if isinstance(x, Integral) else x for k, x in kept.items()}
    return getattr(np.fft, name)(as_array(x), *args[:3], **kept)


for _name in filter(lambda name: name.rstrip("2n").endswith("fft"), np.fft.__all__):
    globals()[_name] = swapped(
        getattr(scipy.fft, _name), partial(_transform, _name), __name__, _name
    )
