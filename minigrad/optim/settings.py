"""The settings of optimizers and schedules, and the groups of parameters that share them."""

import math
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from minigrad.engine.tensor import Tensor

_LEAST = dict.fromkeys(["step_size", "T_max"], 1) | dict.fromkeys(
    ["patience", "cooldown", "last_epoch", "num_bad_epochs", "cooldown_counter"], 0
)
_CHOICES = {
    "nesterov": (False, True),
    "centered": (False, True),
    "mode": ("min", "max"),
    "threshold_mode": ("rel", "abs"),
}


def checked(name: str, value: Any) -> Any:
    """Return the value of this setting in Python's own types, or raise ValueError."""
    x = value.item() if isinstance(value, np.generic) else value
    if name == "betas":
        if np.shape(x) == (2,) and all(0 <= beta < 1 for beta in x):
            return float(x[0]), float(x[1])
        wanted = "two numbers from 0 to below 1"
    elif name in _CHOICES:
        if x in _CHOICES[name]:
            return x
        wanted = " or ".join(map(repr, _CHOICES[name]))
    elif name in _LEAST:
        if isinstance(x, Integral) and int(x) >= _LEAST[name]:
            return int(x)
        wanted = f"a whole number, at least {_LEAST[name]}"
    else:
        limit = 1 if name in ("alpha", "factor") else math.inf
        if isinstance(value, Real) and 0 <= x < limit:
            return x * 1.0  # `float` would stop a compiled step from following it
        wanted = "a number from 0 to below 1" if limit == 1 else "a finite number, at least 0"
    raise ValueError(f"{name} must be {wanted}, not {value!r}")


def trainable(params: Iterable[Any]) -> tuple[Tensor, ...]:
    params = list(params)
    for i, p in enumerate(params):
        if not isinstance(p, Tensor) or not p.is_weight():
            raise TypeError(
                f"params[{i}] cannot be trained: it must be a Parameter, or a leaf made with "
                f"requires_grad=True, but it is {p!r:.80}"
            )
    return tuple(dict.fromkeys(params))  # listed twice, updated once


class Group(MutableMapping[str, Any]):
    """Parameters and their settings: a dict that checks what is put into it."""

    scheduled = ("lr",)  # tells the compiler that this number changes from step to step
    params: tuple[Tensor, ...]
    lr: float

    def __init__(self, items: Mapping[str, Any]) -> None:
        vars(self).update(items)

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "params":
            raise ValueError("a group's params cannot be changed: use add_param_group")
        if key not in self:
            raise ValueError(f"a group of this optimizer has no key {key!r}, only {[*self]}")
        setattr(self, key, checked(key, value))

    def __delitem__(self, key: str) -> None:
        raise ValueError(f"a group cannot do without its {key!r}")

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __repr__(self) -> str:
        return repr(vars(self))


class Setting:
    """An optimizer's attribute that its groups hold.

    It reads as that of the group that is being updated, and between steps as the first one's.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, optimizer: Any, owner: Any = None) -> Any:
        try:
            return self if optimizer is None else getattr(optimizer.current_group, self.name)
        except AttributeError:  # it is being unpickled; minigrad 0.1.0 stored the rate as `_lr`
            for key in vars(optimizer).keys() & {self.name, f"_{self.name}"}:
                return vars(optimizer)[key]
            raise

    def __set__(self, optimizer: Any, value: Any) -> None:
        if not hasattr(optimizer, "param_groups"):  # it is being unpickled
            vars(optimizer)[self.name] = value
            return
        name, (first, *others) = self.name, optimizer.param_groups
        if any(group[name] != first[name] for group in others):
            raise ValueError(
                f"the groups differ in their {name}, so assign to each: "
                f"`for group in optimizer.param_groups: group[{name!r}] = ...`"
            )
        value = checked(name, value)
        for group in first, *others:
            setattr(group, name, value)
