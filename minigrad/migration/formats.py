"""The form of a pickle: public names, and states that carry a version."""

from collections.abc import Iterable
from pkgutil import resolve_name
from types import MemberDescriptorType, ModuleType
from typing import Any, ClassVar

from minigrad.migration.unversioned import STATES

FORMAT = 3
_VERSION = "minigrad format"  # no attribute has such a name
_SETTINGS = {
    "minigrad.optim.SGD": ("momentum", "weight_decay", "nesterov"),
    "minigrad.optim.Adam": ("betas", "eps", "weight_decay"),
}


def publish(package: str, objects: Iterable[Any]) -> None:
    """Make pickles name these classes and functions as members of `package`."""
    for x in objects:
        if not isinstance(x, ModuleType):
            x.__module__ = package


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """Return what a `__getstate__` hands to pickle."""
    return {_VERSION: FORMAT, **state}


def opened(cls: type, state: Any) -> dict[str, Any]:
    """Return, in today's format, the state that a `__setstate__` of `cls` was given."""
    names = [f"{base.__module__}.{base.__name__}" for base in cls.__mro__]
    if not isinstance(state, dict) or _VERSION not in state:
        for name in names:
            if upgrade := STATES.get(name):
                state = resolve_name(upgrade)(state)
    elif state[_VERSION] > FORMAT:
        raise ValueError(
            f"this {cls.__name__} was pickled in format {state[_VERSION]}, and this minigrad reads "
            f"up to {FORMAT}: load it with a newer minigrad"
        )
    if "minigrad.optim.Optimizer" in names and "param_groups" not in state:
        state = _with_one_group(names, state)
    return {key: x for key, x in state.items() if key != _VERSION}


def _with_one_group(names: list[str], state: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, an optimizer's settings were its own attributes."""
    keys = ["lr", *(key for name in names for key in _SETTINGS.get(name, ()))]
    settings = {key: state[key] for key in keys}
    rest = {key: x for key, x in state.items() if key not in settings}
    groups = [{"params": state["params"], **settings}]
    return rest | {"group defaults": settings, "param_groups": groups}


class Stored:
    """An object that is pickled as its attributes.

    Users subclass these, so the hooks have names that they are unlikely to choose.
    """

    stored_form_keys: ClassVar[dict[str, str]] = {}  # a lasting name for each private attribute

    def to_stored_form(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {self.stored_form_keys.get(name, name): x for name, x in attributes.items()}

    def take_stored_form(self, state: dict[str, Any]) -> None:
        names = {key: name for name, key in self.stored_form_keys.items()}
        for key, x in state.items():
            if isinstance(getattr(type(self), key, None), MemberDescriptorType):
                object.__setattr__(self, key, x)
            else:
                vars(self)[names.get(key, key)] = x

    def __getstate__(self) -> Any:
        state: Any = object.__getstate__(self)
        if type(self).__setstate__ is not Stored.__setstate__:  # the subclass has its own format
            return state or {}
        return stamped(self.to_stored_form(merged(state)))

    def __setstate__(self, state: Any) -> None:
        self.take_stored_form(opened(type(self), merged(state)))


def merged(state: Any) -> dict[str, Any]:
    """Return the attributes in a state of Python's own making, which keeps slots apart."""
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    return {**(attributes or {}), **slots}
