"""The short way to make a leaf of one number."""

from typing import Any, Never

import numpy as np

from minigrad.engine.tensor import Tensor
from minigrad.habits import unexpected


def scalar(value: Any, name: str | None = None, **others: Never) -> Tensor:
    """Return a float64 number that requires a gradient.

    >>> x = scalar(2.0, "x")
    >>> (x * x * x).backward()
    >>> print(x.grad)
    12.0
    """
    if others:
        raise unexpected("scalar", others)
    tensor = Tensor(value, requires_grad=True, name=name, dtype=np.float64)
    if tensor.shape:
        raise ValueError(
            f"scalar() takes one number, not shape {tensor.shape}: "
            "use Tensor(data, requires_grad=True)"
        )
    return tensor
