"""What a module is built from, as far as its weights' shapes do not tell."""

from types import FunctionType, MethodType
from typing import Any

import numpy as np

from minigrad.state.code import mentions
from minigrad.state.contents import ATOMS, Holder
from minigrad.state.values import Values, settings_of

# Dropout and momentum are choices of training, and a bias shows in the weights.
_FREE = "p", "dropout", "momentum", "rng", "bias"


def architecture(values: Values) -> dict[str, str]:
    """Describe each layer, each setting of a built-in layer, and each function that is held."""
    found = {}
    for place in values.contents.places:
        path, x, holder = place.path, place.value, place.holder
        is_builtin = place.key in settings_of(holder.__class__)
        if isinstance(x, Holder):
            found[path] = type(x).__name__
        elif is_builtin and place.key not in _FREE and (type(x) is tuple or np.isscalar(x)):
            found[path] = str(np.array(x).tolist())
        elif type(x) not in ATOMS and callable(x) and not place.is_shared:
            is_named = isinstance(holder, Holder) and not place.key.isdigit()
            if values.is_read(place) or not is_named:
                found[path] = _name(x)
    return found


def _name(f: Any) -> str:
    f = f.__func__ if isinstance(f, MethodType) else getattr(f, "__wrapped__", f)
    name = getattr(f, "__name__", None) or getattr(f, "name", type(f).__name__)
    if name != "<lambda>" or not isinstance(f, FunctionType):
        return str(name).lstrip("_")
    used = mentions(f.__code__)
    called = [f.__globals__.get(name) for name in used.globals]
    names = {_short(x) for x in called if callable(x) and not isinstance(x, Holder)}
    return f"a lambda with {sorted(names | used.reads | used.operations) + sorted(used.floats)}"


def _short(f: Any) -> str:
    return str(getattr(f, "__name__", None) or getattr(f, "name", ""))


def check_architecture(saved: dict[str, str], now: dict[str, str]) -> None:
    """Say where two architectures first differ. `nn.Tanh()`, `np.tanh` and "tanh" do not."""
    for path in saved | now:
        old, new = saved.get(path, "absent"), now.get(path, "absent")
        if str(old).lower() != new.lower():
            raise ValueError(
                f"it is of another architecture: {path or 'the model'} was {old}, and here is "
                f"{new}. To take its weights all the same, pass strict=False"
            )
