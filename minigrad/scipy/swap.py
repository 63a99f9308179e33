"""How a module of SciPy's is stood in for: a few functions are swapped, and the rest is SciPy's."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, kinds_in
from minigrad.core.primitive import Primitive, StandIn, interpreter
from minigrad.numpy.buffers import call as with_buffers
from minigrad.numpy.buffers import has_tensors, unwrapped


def passing_on(module: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` of one of our modules."""
    real = import_module(module.removeprefix("minigrad."))

    def find(name: str) -> Any:
        if name == "__path__":  # each is a package, whose parts `Finder` finds
            return []
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        found = getattr(real, name)
        is_part = isinstance(found, ModuleType) and found.__name__ == f"{real.__name__}.{name}"
        return import_module(f"{module}.{name}") if is_part else found

    return find, lambda: dir(real)


class Finder:
    """Makes `import minigrad.scipy.optimize` give SciPy's own module, where we have none."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("minigrad.scipy."):
            return None
        is_in_ours = sys.modules[name.rpartition(".")[0]].__name__.startswith("minigrad.")
        if is_in_ours and PathFinder.find_spec(name, path):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(module.__name__.removeprefix("minigrad."))


def swapped(original: Any, ours: Callable[..., Any], module: str, name: str) -> Any:
    """Return a function that is `ours` if it is given a tensor, and otherwise `original`."""
    as_one_op = Primitive(original, name=name)

    @wraps(original, updated=())
    def call(*args: Any, **options: Any) -> Any:
        function, kinds = as_one_op.function, kinds_in([*args, *options.values()])
        is_recorded = interpreter() and any(issubclass(kind, StandIn) for kind in kinds)
        if has_tensors(kinds) or (is_recorded and isinstance(inspect.unwrap(function), np.ufunc)):
            return ours(*args, **options)
        if not is_recorded or options.get("out") is not None:
            return with_buffers(function, args, options)
        # A compiled program holds the call, and so it must not write to its arguments.
        kept = {key: unwrapped(x) for key, x in options.items() if "overwrite" not in key}
        return as_one_op(*unwrapped(args), **kept)

    call.__module__, call.__qualname__ = module, name
    return call


def swaps(ours: Callable[..., Any]) -> Any:
    """Make a function the form for tensors of SciPy's function of the same name and place."""
    real = import_module(ours.__module__.removeprefix("minigrad."))
    return swapped(getattr(real, ours.__name__), ours, ours.__module__, ours.__name__)


def refuse(name: str, **is_given: Any) -> None:
    """Raise an error if one of these options is in use."""
    if given := [option for option, truth in is_given.items() if truth]:
        raise TypeError(f"scipy.{name} has no gradient rule for this value of {given[0]}=")


def rearranged(original: Callable[..., Any], *arrays: Any, **options: Any) -> Any:
    """Apply a function that only moves entries, by running it on their numbers. 0 is a gap."""
    parts = [as_array(x) for x in arrays]
    ends = np.cumsum([1, *(x.size for x in parts)])
    numbers = [np.arange(*ends[i : i + 2]).reshape(x.shape) for i, x in enumerate(parts)]
    entries = np.concatenate([np.zeros(1, bool), *(x.ravel() for x in parts)])
    return entries[original(*numbers, **options)]
