"""Optimizers, with PyTorch's argument names and update formulas."""

import math
from collections.abc import Iterable
from functools import cached_property
from numbers import Real
from typing import Any

from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import seal

__all__ = ["SGD", "Optimizer"]


class Optimizer:
    """Updates each parameter from its gradient. A subclass supplies `change`."""

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise TypeError(
                f"params must be a list of tensors, such as [w] or model.parameters(), "
                f"not a {type(params).__name__}"
            )
        params = list(params)
        for i, p in enumerate(params):
            if not isinstance(p, Tensor) or not p._is_weight():
                raise TypeError(
                    f"params[{i}] cannot be trained: it must be a Parameter, or a leaf made with "
                    f"requires_grad=True, but it is {p!r:.80}"
                )
        if not params:
            raise ValueError("params is empty: there is nothing to train")
        self.params = list(dict.fromkeys(params))  # listed twice, updated once
        self.state: list[dict[str, Any]] = [{} for _ in self.params]
        self.lr = lr

    @property
    def lr(self) -> float:
        """The learning rate. It can be assigned between steps."""
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr = _non_negative("lr", lr)

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        """Return, as a new array, what to add to one parameter. `state` is its own memory."""
        raise NotImplementedError

    def step(self) -> None:
        """Update each parameter that has a gradient to apply."""
        for i, leaf in enumerate(self._leaves):
            if (grad := leaf.claim_grad()) is not None:
                value = leaf.value if leaf.loan is None else leaf.current()
                # NumPy reuses the memory of an unnamed left operand.
                new = self.change(value, grad, self.state[i]) + value
                leaf.assign(seal(new if new.dtype is value.dtype else new.astype(value.dtype)))

    @cached_property
    def _leaves(self) -> list[Leaf]:
        return [p._leaf("train") for p in self.params]

    def zero_grad(self) -> None:
        """Set each parameter's `.grad` to None."""
        for leaf in self._leaves:
            leaf.grad = None


class SGD(Optimizer):
    """Gradient descent: v ← momentum·v + grad, then p ← p − lr·v.

    >>> import minigrad as mg
    >>> w = mg.scalar(3.0)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.25).step()
    >>> w.item()
    1.5
    """

    def __init__(self, params: Iterable[Tensor], lr: float, momentum: float = 0) -> None:
        super().__init__(params, lr)
        self.momentum = _non_negative("momentum", momentum)

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        if self.momentum:
            grad = state["momentum_buffer"] = self.momentum * state.get("momentum_buffer", 0) + grad
        return grad * -self._lr


def _non_negative(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number, at least 0, not {value!r}")
    return float(value)
