"""A module is an object that holds parameters and computes with them."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import singledispatch
from operator import attrgetter
from typing import Any, Self, cast

import numpy as np

from minigrad.alerts import warn
from minigrad.engine.graph import tick
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import enter, seal
from minigrad.habits import advises
from minigrad.rules.shapes import wide_enough
from minigrad.state.contents import Contents, Holder, is_weight
from minigrad.state.coverage import CHANGES, note_module
from minigrad.state.loading import state_of, writes_for
from minigrad.state.values import Values, put, write_all

_NUMBERS = int, float, np.generic


class Parameter(Tensor):
    """A tensor that a module trains. It stays a parameter while frozen by `requires_grad=False`."""

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = True, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(data, True, name, dtype)
        self.requires_grad = requires_grad


@advises("Module")
class Module(Holder):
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
        old = vars(self).get(name)
        if is_weight(old) and not (value is None or is_weight(value)):
            raise TypeError(
                f"{name} is a parameter, and this {type(value).__name__} would never be trained. "
                f"To give it new values, assign to {name}.data"
            )
        if value is not old and (isinstance(value, Module) or is_weight(value)):
            note_change(self, old, name)
        super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Make `name` an attribute that is part of the state, but is not trained.

        It holds an array, a constant tensor, a number or None, and may be assigned to later.
        With `persistent=False` it is not saved.

        >>> module = Module()
        >>> module.register_buffer("mean", np.zeros(2))
        >>> module.state_dict()
        {'mean': array([0., 0.])}
        """
        if not isinstance(name, str) or not name or "." in name:
            raise ValueError(f"a buffer's name must be text without a dot, not {name!r}")
        if hasattr(self, name) and name not in self.registered_buffers:
            raise ValueError(f"cannot register the buffer {name!r}: that attribute exists already")
        if isinstance(tensor, Tensor):
            if tensor.requires_grad or is_weight(tensor):
                raise TypeError(f"the buffer {name!r} would never be trained: pass it .detach()ed")
        elif tensor is not None:
            value = enter(tensor)  # refuses all but real numbers
            if type(tensor) is not np.ndarray:
                tensor = np.array(value) if value.ndim else value
        self.registered_buffers = {**self.registered_buffers, name: bool(persistent)}
        setattr(self, name, tensor)

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Return each parameter once, with its dotted path."""
        note_module(self, weights := Contents(self).weights())
        return _once(weights)

    def parameters(self) -> list[Tensor]:
        """Return each parameter once: also those in submodules, containers and functions."""
        return [p for _, p in self.named_parameters()]

    def named_buffers(self) -> list[tuple[str, Any]]:
        """Return each buffer that is not None once, with its dotted path."""
        places = Contents(self, with_values=True).buffers()
        return _once({path: x.value for path, x in places.items() if x.value is not None})

    def buffers(self) -> list[Any]:
        """Return each buffer that is not None once."""
        return [x for _, x in self.named_buffers()]

    def modules(self) -> list["Module"]:
        """Return this module and each one inside it, once."""
        return [module for _, module in _once(_modules_by_path(self))]

    def state_dict(self) -> dict[str, np.ndarray]:
        """Return a copy of each parameter and buffer, by dotted path.

        The other values that the module computes with travel along, but are no keys.
        """
        return state_of(Values(self))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take every parameter and buffer from `state`. After an error, none has changed."""
        values, unregistered = Values(self), getattr(state, "unregistered", None)
        write_all(writes_for(values.keyed, state) + values.writes(unregistered))

    def zero_grad(self) -> None:
        """Set each parameter's `.grad` to None."""
        for p in Contents(self).weights().values():
            p.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter. Returns the module."""
        for p in self.parameters():
            p.requires_grad = requires_grad
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every submodule. Returns the module."""
        for module in trainees(self) if mode else self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Do `train(False)`."""
        return self.train(False)

    def astype(self, dtype: Any) -> Self:
        """Convert every parameter, gradient and float buffer in place. Returns the module."""
        if wide_enough(np.dtype(dtype)).kind != "f":
            raise TypeError(f"parameters must be floating-point numbers, not {np.dtype(dtype)}")
        for p in self.parameters():
            leaf = p.as_leaf("convert")
            leaf.assign(enter(leaf.current(), dtype))
            if leaf.grad is not None:
                leaf.grad, leaf.grad_is_private = seal(leaf.grad.astype(dtype)), False
        converted: dict[int, Any] = {}  # a shared buffer stays shared
        for place in Contents(self, with_values=True).buffers().values():
            if hasattr(x := place.value, "dtype") and x.dtype.kind == "f":
                put(place, converted.setdefault(id(x), x.astype(dtype)))
        return self

    def to_stored_form(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if borrowed := Contents(self).borrowed:
            warn(
                f"copy and pickle leave out the weights at {borrowed[:9]}, since they share "
                "functions and classes with the original. Keep them in a Module's attributes"
            )
        computed = {  # such as a running mean, whose graph plays no part
            name: x.detach()
            for name, x in attributes.items()
            if name in self.registered_buffers and isinstance(x, Tensor) and x.node.parents
        }
        return super().to_stored_form(attributes | computed)

    def take_stored_form(self, state: dict[str, Any]) -> None:
        super().take_stored_form(state)
        with suppress(Exception):  # it may link to a half-made module
            note_module(self, Contents(self).weights())  # for an optimizer that comes along

    def __repr__(self) -> str:
        """List the layers, each with the number of its parameters."""
        rows, depths = [], {"": 0}
        for path, x in _modules_by_path(self).items():
            above = max((p for p in depths if f"{path}.".startswith(f"{p}.")), key=len, default="")
            depths[path] = depths[above] + bool(path)
            name = f"{path.removeprefix(above).removeprefix('.')}: " if path else ""
            rows.append(("  " * depths[path] + name + heading(x), _count(x.parameters())))
        width = max(len(text) for text, _ in rows)
        return "\n".join(f"{text:<{width}}  {count}".rstrip() for text, count in rows)


def note_change(module: Module, old: Any, name: str) -> None:
    """Let the optimizers find out whether they still hold the right parameters."""
    if isinstance(old, Module):
        note_module(module, {f"{name}.{path}": p for path, p in old.named_parameters()})
    elif is_weight(old):
        note_module(module, {name: old})
    CHANGES.latest = tick()


def trainees(module: Module) -> list[Module]:
    """Return the modules, except frozen ones that only a function or class refers to."""
    contents = Contents(module)
    places = [x for x in contents.places if isinstance(x.value, Module)]
    borrowed = set(contents.borrowed)
    resting = {
        id(part)
        for x in places
        if x.path in borrowed and not any(p.requires_grad for p in x.value.parameters())
        for part in x.value.modules()
    }
    return [x.value for x in places if x.is_direct or id(x.value) not in resting]


@singledispatch
def heading(module: Module) -> str:
    """Return the call that would build this module, as far as its attributes tell."""
    settings = []
    for name, parameter in inspect.signature(type(module).__init__).parameters.items():
        value, default = vars(module).get(name, parameter.default), parameter.default
        value = False if value is None and default is True else value
        if _differs(value, default):
            settings.append(repr(value) if default is parameter.empty else f"{name}={value!r}")
    return f"{type(module).__name__}({', '.join(settings)})"


def _modules_by_path(root: Module) -> dict[str, Module]:
    return {x.path: x.value for x in Contents(root).places if isinstance(x.value, Module)}


def _differs(value: Any, default: Any) -> bool:
    parts = value if isinstance(value, tuple) else (value,)
    return all(isinstance(x, int | float | str) for x in parts) and any(x != default for x in parts)


def _count(params: list[Tensor]) -> str:
    total, frozen = sum(p.size for p in params), sum(p.size for p in params if not p.requires_grad)
    return f"{total:,} parameters" * bool(total) + f", {frozen:,} frozen" * bool(frozen)


def _once(by_path: Mapping[str, Any]) -> list[tuple[str, Any]]:
    firsts: dict[Any, tuple[str, Any]] = {}
    for path, x in by_path.items():
        firsts.setdefault(path if isinstance(x, _NUMBERS) else id(x), (path, x))
    return list(firsts.values())
