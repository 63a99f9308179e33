"""Optimizers, with PyTorch's argument names and update formulas."""

import contextvars
import copy
import math
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import seal
from minigrad.habits import missing
from minigrad.migration.formats import Stored
from minigrad.rules.norms import length
from minigrad.state.coverage import follow_modules, note_optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "clip_grad_norm_", "clip_grad_value_"]

if not TYPE_CHECKING:

    def __getattr__(name):
        missing(__name__, name)


class Optimizer(Stored):
    """Updates each parameter from its gradient. A subclass supplies `change`."""

    stored_form_keys: ClassVar = {"_lr": "lr"}
    scheduled = ("_lr",)

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise TypeError(
                f"params must be a list of tensors, such as [w] or model.parameters(), "
                f"not a {type(params).__name__}"
            )
        params = list(params)
        for i, p in enumerate(params):
            if not isinstance(p, Tensor) or not p.is_weight():
                raise TypeError(
                    f"params[{i}] cannot be trained: it must be a Parameter, or a leaf made with "
                    f"requires_grad=True, but it is {p!r:.80}"
                )
        if not params:
            raise ValueError("params is empty: there is nothing to train")
        self.params = tuple(dict.fromkeys(params))  # listed twice, updated once
        self.state: list[dict[str, Any]] = [{} for _ in self.params]
        self.lr = lr
        note_optimizer(self)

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
        """Update each parameter that has a gradient to apply. An error leaves all or nothing."""
        params: Any = self.params
        are_due = [p.node.has_grad_to_apply() for p in params]
        if follow_modules(self, are_due.count(True)):
            return Optimizer.step(self)
        before = self._copy_of_state() if any(self.state) else None
        results, is_ready = [], False
        try:
            for i, p in enumerate(params):
                leaf, new = p.node, None
                if are_due[i]:
                    value = leaf.value if leaf.loan is None else leaf.current()
                    # NumPy reuses the memory of an unnamed left operand.
                    new = self.change(value, leaf.grad, self.state[i]) + value
                    new = seal(new if new.dtype is value.dtype else new.astype(value.dtype))
                results.append((leaf, new))
            is_ready = True
            Leaf.step_all(results)
            for p in self.params:
                if p.views:
                    p.expire_views()
        except BaseException:  # Ctrl-C may come between any two instructions
            if is_ready:
                Leaf.step_all(results)
            else:
                self.state = before or [{} for _ in self.params]
            raise

    def _copy_of_state(self) -> list[dict[str, Any]]:
        if type(self).change.__module__ == __name__:  # these never write into the state's arrays
            return [*map(dict.copy, self.state)]
        return [{key: copy.copy(x) for key, x in state.items()} for state in self.state]

    def zero_grad(self) -> None:
        """Set each parameter's `.grad` to None."""
        for p in self.params:
            p.node.grad = None


class SGD(Optimizer):
    """Gradient descent: v ← momentum·v + grad, then p ← p − lr·v.

    `weight_decay`·p is first added to the gradient. `nesterov` steps along grad + momentum·v.

    >>> import minigrad as mg
    >>> w = mg.scalar(3.0)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.25).step()
    >>> w.item()
    1.5
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        momentum: float = 0,
        *,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, lr)
        self.momentum = _non_negative("momentum", momentum)
        self.weight_decay = _non_negative("weight_decay", weight_decay)
        self.nesterov = nesterov
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above 0")

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        if self.weight_decay:
            grad = grad + self.weight_decay * value
        if self.momentum:
            v = state["momentum_buffer"] = self.momentum * state.get("momentum_buffer", 0) + grad
            grad = grad + self.momentum * v if self.nesterov else v
        return grad * -self._lr


class Adam(Optimizer):
    """Steps along the running mean of the gradient, divided by its running root mean square.

    `weight_decay`·p is first added to the gradient.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        if np.shape(betas) != (2,) or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 to below 1, not {betas!r}")
        self.betas = float(betas[0]), float(betas[1])
        self.eps = _non_negative("eps", eps)
        self.weight_decay = _non_negative("weight_decay", weight_decay)

    def step(self) -> None:
        try:  # in a context of its own, so that Ctrl-C cannot leave NumPy strict
            contextvars.copy_context().run(self._strict_step)
        except FloatingPointError as error:
            raise FloatingPointError(
                f"{type(self).__name__} has made no step, since a gradient's square is beyond the "
                f"range of its float type ({error}): clip the gradients, scale the data, or use "
                "float64 and an eps above 0"
            ) from None

    # One infinite mean square would silently stop its weight for good.
    @np.errstate(over="raise", divide="raise", invalid="raise")
    def _strict_step(self) -> None:
        super().step()

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        return self._scaled(grad + self.weight_decay * value if self.weight_decay else grad, state)

    def _scaled(self, grad: Any, state: dict[str, Any]) -> Any:
        b1, b2 = self.betas
        t = state["step"] = state.get("step", np.int64(0)) + 1
        mean = state["exp_avg"] = b1 * state.get("exp_avg", 0) + (1 - b1) * grad
        square = state["exp_avg_sq"] = b2 * state.get("exp_avg_sq", 0) + (1 - b2) * grad * grad
        # Both means start at 0, and these factors undo that bias.
        first, second = (1 - b1**t).astype(grad.dtype), (1 - b2**t).astype(grad.dtype)
        root = np.sqrt(square / second) + self.eps
        if self.eps < 1e-37:  # which is 0 in float32; without any gradient, there is no step
            root = root + (mean == 0)
        return mean / root * (-self._lr / first)


class AdamW(Adam):
    """Adam, with a decay that goes straight to the weights: p ← p − lr·weight_decay·p."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        return self._scaled(grad, state) - self._lr * self.weight_decay * value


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
    limit = _non_negative("max_norm", max_norm)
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
    limit = _non_negative("clip_value", clip_value)
    for leaf in _with_gradients(params):
        leaf.grad, leaf.grad_is_private = np.clip(leaf.grad, -limit, limit), False


def _with_gradients(params: Iterable[Tensor]) -> list[Leaf]:
    params = [params] if isinstance(params, Tensor) else params
    leaves = dict.fromkeys(p.as_leaf("clip the gradient of") for p in params)
    if not leaves and isinstance(params, Iterator):
        raise ValueError("params is an iterator that is empty or used up: pass a list")
    return [leaf for leaf in leaves if leaf.has_grad_to_apply()]


def _non_negative(name: str, value: Any) -> float:
    number: Any = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, Real) or not 0 <= number < math.inf:
        raise ValueError(f"{name} must be a finite number, at least 0, not {value!r}")
    return cast(float, number * 1.0)  # `float` would stop a compiled step from following it
