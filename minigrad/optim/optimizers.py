"""The step that all optimizers share, and the formula of each."""

import contextvars
import copy
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import seal
from minigrad.migration.formats import Stored
from minigrad.optim.settings import Group, Setting, checked, trainable
from minigrad.state.coverage import follow_modules, note_optimizer

Params = Iterable[Tensor] | Iterable[Mapping[str, Any]]


class Optimizer(Stored):
    """Updates each parameter from its gradient. A subclass supplies `change`.

    `params` are tensors, or groups of them such as `{"params": [w], "lr": 0.1}`.
    """

    stored_form_keys: ClassVar = {"_defaults": "group defaults"}
    lr = Setting()

    def __init__(self, params: Params, lr: float, **settings: Any) -> None:
        if isinstance(params, Tensor | Mapping) or not isinstance(params, Iterable):
            raise TypeError(
                f"params must be a list of tensors, such as [w] or model.parameters(), "
                f"or a list of dicts, not a {type(params).__name__}"
            )
        self._defaults = {name: checked(name, x) for name, x in {"lr": lr, **settings}.items()}
        self.params: tuple[Tensor, ...] = ()
        self.param_groups: tuple[Group, ...] = ()
        self.state: list[dict[str, Any]] = []
        given: list[Any] = list(params)
        for group in given if given and isinstance(given[0], Mapping) else [{"params": given}]:
            self._add(group)
        if not self.params:
            raise ValueError("params is empty: there is nothing to train")
        self.current_group: Any = self.param_groups[0]
        note_optimizer(self)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (restore := cls.__setstate__) is Optimizer.__setstate__:
            return

        def restore_with_groups(self: Any, state: Any) -> None:
            """A subclass's own `__setstate__` may know only the attributes, and not the groups."""
            restore(self, state)
            if type(self) is cls and "param_groups" not in vars(self):
                attributes, self.__dict__ = vars(self), {}
                Optimizer.__setstate__(self, attributes)

        cls.__setstate__ = restore_with_groups  # type: ignore[method-assign]

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Train more parameters. What the dict leaves out is as the optimizer was made."""
        self._add(param_group)
        note_optimizer(self)

    def _add(self, given: Any) -> None:
        if not isinstance(given, Mapping) or not isinstance(given.get("params"), Iterable):
            raise TypeError(f'a group is a dict such as {{"params": [w]}}, not {given!r:.80}')
        params = given["params"]
        params = trainable([params] if isinstance(params, Tensor) else params)
        if shared := {*params} & {*self.params}:
            p = next(p for p in params if p in shared)
            raise ValueError(f"{p.name or 'a parameter'} of shape {p.shape} is in two groups")
        group = Group({"params": params, **self._defaults})
        group.update({key: x for key, x in given.items() if key != "params"})
        if group.get("nesterov") and not group["momentum"]:
            raise ValueError("nesterov=True needs a momentum above 0")
        new = {
            "params": self.params + params,
            "param_groups": (*self.param_groups, group),
            "state": self.state + [{} for _ in params],
        }
        vars(self).update(new)  # all at once, for Ctrl-C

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
        results: list[Any] = []
        is_ready, first = False, self.current_group
        try:
            for group in self.param_groups:
                self.current_group = group
                for i, p in enumerate(group.params, len(results)):
                    leaf, new = p.node, None
                    if are_due[i]:
                        value = leaf.value if leaf.loan is None else leaf.current()
                        # NumPy reuses the memory of an unnamed left operand.
                        new = self.change(value, leaf.grad, self.state[i]) + value
                        new = seal(new if new.dtype is value.dtype else new.astype(value.dtype))
                    results.append((leaf, new))
            self.current_group = first
            is_ready = True
            Leaf.step_all(results)
            for p in self.params:
                if p.views:
                    p.expire_views()
        except BaseException:  # Ctrl-C may come between any two instructions
            self.current_group = first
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

    def to_stored_form(self, attributes: dict[str, Any]) -> dict[str, Any]:
        state = super().to_stored_form(attributes)
        del state["current_group"]
        return state | {"param_groups": [*map(dict, self.param_groups)]}

    def take_stored_form(self, state: dict[str, Any]) -> None:
        super().take_stored_form(state)
        self.param_groups = tuple(map(Group, self.param_groups))
        self.current_group = self.param_groups[0]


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

    momentum, weight_decay, nesterov = Setting(), Setting(), Setting()

    def __init__(
        self,
        params: Params,
        lr: float,
        momentum: float = 0,
        *,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            params, lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov
        )

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        group = self.current_group
        if group.weight_decay:
            grad = grad + group.weight_decay * value
        if group.momentum:
            v = state["momentum_buffer"] = group.momentum * state.get("momentum_buffer", 0) + grad
            grad = grad + group.momentum * v if group.nesterov else v
        return grad * -group.lr


class _Normalising(Optimizer):
    """Divides by the root of a running mean square, which must stay finite."""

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

    def _normalised(self, x: Any, square: Any) -> Any:
        root = np.sqrt(square) + (eps := self.current_group.eps)
        if eps < 1e-37:  # which is 0 in float32; without any gradient, there is no step
            root = root + (x == 0)
        return x / root


class Adam(_Normalising):
    """Steps along the running mean of the gradient, divided by its running root mean square.

    `weight_decay`·p is first added to the gradient.
    """

    betas, eps, weight_decay = Setting(), Setting(), Setting()

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        decay = self.current_group.weight_decay
        return self._scaled(grad + decay * value if decay else grad, state)

    def _scaled(self, grad: Any, state: dict[str, Any]) -> Any:
        b1, b2 = self.current_group.betas
        t = state["step"] = state.get("step", np.int64(0)) + 1
        mean = state["exp_avg"] = b1 * state.get("exp_avg", 0) + (1 - b1) * grad
        square = state["exp_avg_sq"] = b2 * state.get("exp_avg_sq", 0) + (1 - b2) * grad * grad
        # Both means start at 0, and these factors undo that bias.
        first, second = (1 - b1**t).astype(grad.dtype), (1 - b2**t).astype(grad.dtype)
        return self._normalised(mean, square / second) * (-self.current_group.lr / first)


class AdamW(Adam):
    """Adam, with a decay that goes straight to the weights: p ← p − lr·weight_decay·p."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        group = self.current_group
        return self._scaled(grad, state) - group.lr * group.weight_decay * value


class RMSprop(_Normalising):
    """Steps along the gradient, divided by its running root mean square.

    `weight_decay`·p is first added to the gradient. `centered` divides by its standard deviation.
    """

    alpha, eps, weight_decay = Setting(), Setting(), Setting()
    momentum, centered = Setting(), Setting()

    def __init__(
        self,
        params: Params,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        scaling = {"alpha": alpha, "eps": eps, "centered": centered}
        super().__init__(params, lr, momentum=momentum, weight_decay=weight_decay, **scaling)

    def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
        group = self.current_group
        if group.weight_decay:
            grad = grad + group.weight_decay * value
        a = group.alpha
        square = state["square_avg"] = a * state.get("square_avg", 0) + (1 - a) * grad * grad
        if group.centered:
            mean = state["grad_avg"] = a * state.get("grad_avg", 0) + (1 - a) * grad
            square = np.maximum(square - mean * mean, 0)  # rounding may take it below 0
        v = self._normalised(grad, square)
        if group.momentum:
            v = state["momentum_buffer"] = group.momentum * state.get("momentum_buffer", 0) + v
        return v * -group.lr
