"""scipy.signal's linear filter, for tensors."""

from typing import Any

import numpy as np

from minigrad.rules.shapes import floats
from minigrad.scipy import linalg
from minigrad.scipy.swap import passing_on, swaps

__getattr__, __dir__ = passing_on(__name__)


@swaps
def lfilter(b: Any, a: Any, x: Any, axis: int = -1) -> Any:
    """The recurrence is a banded system, whose right-hand side is `x` filtered by `b`."""
    b, a, x = np.atleast_1d(floats(b)), np.atleast_1d(floats(a)), np.moveaxis(floats(x), axis, 0)
    n, columns = len(x), x.reshape(len(x), -1)
    moving = np.stack([np.convolve(b, column)[:n] for column in columns.T], 1)
    bands = np.broadcast_to(a[:n, None], (min(len(a), n), n))
    solve: Any = linalg.solve_banded
    filtered = solve((len(bands) - 1, 0), bands, moving).reshape(x.shape)
    return np.moveaxis(filtered, 0, axis).copy()
