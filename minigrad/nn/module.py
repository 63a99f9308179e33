"""A module is an object that holds parameters and computes with them."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Self, cast

import numpy as np

from minigrad.engine.tensor import Tensor
from minigrad.engine.values import enter, seal
from minigrad.migration.formats import Stored
from minigrad.rules.primitive import plain
from minigrad.rules.shapes import wide_enough


class Parameter(Tensor):
    """A tensor that a module trains. It stays a parameter while frozen by `requires_grad=False`."""

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = True, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(data, True, name, dtype)
        self.requires_grad = requires_grad


class Module(Stored):
    """The base of models: keep parameters and modules in attributes, and define `forward`.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         self.slope, self.offset = Parameter(2.0), Parameter(1.0)
    ...     def forward(self, x):
    ...         return self.slope * x + self.offset
    >>> Line()(3.0).item(), list(Line().state_dict())
    (7.0, ['slope', 'offset'])
    """

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    # Calling a module calls `forward`, with no Python frame in between.
    __call__ = cast(Callable[..., Any], property(attrgetter("forward")))

    def __setattr__(self, name: str, value: Any) -> None:
        if _is_parameter(vars(self).get(name)) and not (value is None or _is_parameter(value)):
            raise TypeError(
                f"{name} is a parameter, and this {type(value).__name__} would never be trained. "
                f"To give it new values, assign to {name}.data"
            )
        super().__setattr__(name, value)

    def _members(self) -> Mapping[str, Any]:
        return vars(self)

    def _weights(self) -> dict[str, Tensor]:
        """Map every dotted path to its parameter. A shared parameter has several."""
        weights: dict[str, Tensor] = {}
        for path, x in _walk(self):
            if _is_parameter(x) and weights.setdefault(path, x) is not x:
                raise ValueError(f"two parameters have the path {path!r}: rename a key")
        return weights

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Return each parameter once, with its dotted path."""
        paths: dict[Tensor, str] = {}
        for path, p in self._weights().items():
            paths.setdefault(p, path)
        return [(path, p) for p, path in paths.items()]

    def parameters(self) -> list[Tensor]:
        """Return each parameter once, also those in submodules, lists, tuples and dicts."""
        return [p for _, p in self.named_parameters()]

    def modules(self) -> list["Module"]:
        """Return this module and each one inside it, once."""
        return list({id(x): x for _, x in _walk(self) if isinstance(x, Module)}.values())

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return a copy of each parameter's value, by dotted path."""
        return {path: np.array(plain(p)) for path, p in self._weights().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take every parameter's value from `state`. After an error, none has changed."""
        weights = self._weights()
        missing = [path for path in weights if path not in state]
        unexpected = [path for path in state if path not in weights]
        if missing or unexpected:
            raise ValueError(
                f"the state does not fit this {type(self).__name__}: "
                f"missing {missing}, unexpected {unexpected}"
            )
        values: dict[Tensor, tuple[str, Any]] = {}
        for path, p in weights.items():
            value = p._like_self(np.asanyarray(plain(state[path])), f"state[{path!r}]")
            other, first = values.setdefault(p, (path, value))
            if other != path and not np.array_equal(first, value, equal_nan=True):
                raise ValueError(
                    f"{other} and {path} are one shared parameter, but the state has two "
                    "different values for it"
                )
        for p, (_, value) in values.items():
            p.data = value

    def zero_grad(self) -> None:
        """Set each parameter's `.grad` to None."""
        for p in self.parameters():
            p.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter. Returns the module."""
        for p in self.parameters():
            p.requires_grad = requires_grad
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every submodule. Returns the module."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Do `train(False)`."""
        return self.train(False)

    def astype(self, dtype: Any) -> Self:
        """Convert every parameter, and its gradient, in place. Returns the module."""
        if wide_enough(np.dtype(dtype)).kind != "f":
            raise TypeError(f"parameters must be floating-point numbers, not {np.dtype(dtype)}")
        for p in self.parameters():
            leaf = p._leaf("convert")
            leaf.assign(enter(leaf.current(), dtype))
            if leaf.grad is not None:
                leaf.grad, leaf.grad_is_private = seal(leaf.grad.astype(dtype)), False
        return self

    def _heading(self) -> str:
        """Return the call that would build this module, as far as its attributes tell."""
        settings = []
        for name, parameter in inspect.signature(type(self).__init__).parameters.items():
            value, default = vars(self).get(name, parameter.default), parameter.default
            value = False if value is None and default is True else value
            if _differs(value, default):
                settings.append(repr(value) if default is parameter.empty else f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(settings)})"

    def __repr__(self) -> str:
        """List the layers, each with the number of its parameters."""
        rows, depths = [], {"": 0}
        for path, x in _walk(self):
            if isinstance(x, Module):
                above = max(
                    (p for p in depths if f"{path}.".startswith(f"{p}.")), key=len, default=""
                )
                depths[path] = depths[above] + bool(path)
                name = f"{path.removeprefix(above).removeprefix('.')}: " if path else ""
                rows.append(("  " * depths[path] + name + x._heading(), _count(x.parameters())))
        width = max(len(text) for text, _ in rows)
        return "\n".join(f"{text:<{width}}  {count}".rstrip() for text, count in rows)


def _differs(value: Any, default: Any) -> bool:
    parts = value if isinstance(value, tuple) else (value,)
    return all(isinstance(x, int | float | str) for x in parts) and any(x != default for x in parts)


def _count(params: list[Tensor]) -> str:
    total, frozen = sum(p.size for p in params), sum(p.size for p in params if not p.requires_grad)
    return f"{total:,} parameters" * bool(total) + f", {frozen:,} frozen" * bool(frozen)


def _is_parameter(x: Any) -> bool:
    return isinstance(x, Tensor) and x._is_weight()


def _walk(x: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield `x` and all that it holds, with dotted paths. A link back up is not followed."""
    if id(x) in above:
        return
    yield path, x
    members = x._members() if isinstance(x, Module) else x
    if isinstance(members, set | frozenset) and any(
        isinstance(m, Module | Tensor) for m in members
    ):
        raise TypeError(
            f"{path} is a set, which has no order: keep layers in a list, tuple or dict"
        )
    if isinstance(members, list | tuple | deque):
        members = dict(enumerate(members))
    if isinstance(members, Mapping):
        for key, member in members.items():
            yield from _walk(member, f"{path}.{key}" if path else str(key), (*above, id(x)))
