"""Limits on the gradients, for use before a step."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor
from minigrad.optim.settings import checked
from minigrad.rules.norms import length


def clip_grad_norm_(params: Iterable[Tensor], max_norm: float) -> Any:
    """Scale the gradients down together to a length of at most `max_norm`. Returns the old length.

    >>> w = Tensor([3.0, 4.0], requires_grad=True)
    >>> w.grad = [3.0, 4.0]
    >>> print(clip_grad_norm_([w], 1.0), w.grad.round(9))
    5.0 [0.6 0.8]
    """
    total, leaves = np.float64(0), _with_gradients(params)
    for leaf in leaves:
        total = np.hypot(total, length(leaf.grad, axis=None, keepdims=False))
    if max_norm == math.inf:  # only measures
        return total
    limit = checked("max_norm", max_norm)
    if not total < math.inf:
        raise FloatingPointError(
            "the gradients' length is not finite, so they have no direction to keep: "
            "skip this step, or use clip_grad_value_ on infinite entries"
        )
    factor = limit / np.maximum(total, limit) if limit else np.float64(0)
    for leaf in leaves:
        leaf.grad, leaf.grad_is_private = leaf.grad * factor.astype(leaf.dtype), False
    return total


def clip_grad_value_(params: Iterable[Tensor], clip_value: float) -> None:
    """Limit each entry of each gradient to ±`clip_value`."""
    limit = checked("clip_value", clip_value)
    for leaf in _with_gradients(params):
        leaf.grad, leaf.grad_is_private = np.clip(leaf.grad, -limit, limit), False


def _with_gradients(params: Iterable[Tensor]) -> list[Leaf]:
    params = [params] if isinstance(params, Tensor) else params
    leaves = dict.fromkeys(p.as_leaf("clip the gradient of") for p in params)
    if not leaves and isinstance(params, Iterator):
        raise ValueError("params is an iterator that is empty or used up: pass a list")
    return [leaf for leaf in leaves if leaf.has_grad_to_apply()]
