"""Which call of the user's would lose a gradient, and what to write in its place."""

import dis
import re
import sys
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from minigrad.engine.running import is_transforming

SWAP = "`import minigrad.numpy as np`"
_LIBRARIES = {"minigrad", "numpy", "scipy", "pandas", "statistics"}
_OWN_OP = "Give it a rule with mg.primitive"
_OF_MATH = {"fsum": "np.sum", "dist": "np.linalg.norm", "lgamma": "scipy.special.gammaln"}
_OF_MATH |= {name: f"scipy.special.{name}" for name in ("erf", "erfc", "gamma")}
# By the start of a module's name.
_FIXES = {
    **{
        f"scipy.{name}": f"Write `from minigrad.scipy import {name}`; if that lacks it, give it a "
        "rule with mg.primitive"
        for name in ("linalg", "special", "stats", "spatial")
    },
    "scipy.integrate": "Take an ODE's steps in NumPy, as by Runge–Kutta; to integrate samples, "
    "write `from minigrad.scipy import integrate`",
    "scipy.interpolate": "Write np.interp",
    "scipy.fft": "Write np.fft",
    "scipy.sparse": "Keep the sparse matrix constant, as in `A @ t`, or make it dense",
    "scipy": _OWN_OP,
    "pandas": "Take the table's `.to_numpy()`, and compute with that",
    "statistics": f"Write np.mean and its kin, after {SWAP}",
    "numpy.random": "Draw plain numbers and scale them, as in `mean + scale * rng.normal()`",
    "numpy.polynomial._polybase": "Write np.polynomial.polynomial.polyval, or its kin",
}


def lost_gradient(alone: str, written_by: str = "") -> TypeError:
    """Return the error for making a tracked tensor plain. `alone` is how to ask for just that."""
    frame, inner = sys._getframe(), list[str]()
    while frame.f_back and _module(frame).partition(".")[0] in _LIBRARIES:
        inner.append(_module(frame))
        frame = frame.f_back
    names, step = _spelling(frame)
    call, fix = ".".join(names), None
    if step.opname.startswith("STORE") or step.argrepr.endswith("="):
        call, fix = f"the array {call}".strip(), _for_a_write(frame)
        if step.argrepr.endswith("=") and len(names) == 1:
            fix += (
                f". If nothing else sees it, write `{names[0]} = {names[0]} {step.argrepr[:-1]} t`"
            )
    elif written_by:
        call, fix = f"{written_by} with a plain array as out=", _for_a_write(frame)
    elif step.opname == "BINARY_OP" and step.argrepr != "[]":
        call, fix = f"the operator {step.argrepr}", _for_an_operator(step.argrepr, inner)
    else:
        fix = _for_a_call(frame, names, inner) if names else _for_a_library(inner[::-1])
    return TypeError(
        f"{call or 'this call'} needs plain numbers, so a tracked tensor would lose its gradient. "
        f"{fix or _OWN_OP}. Use {alone} for the value alone"
    )


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _spelling(frame: FrameType) -> tuple[list[str], dis.Instruction]:
    """Return the dotted name that the running expression starts with. This needs no source."""
    *earlier, step = (x for x in dis.get_instructions(frame.f_code) if x.offset <= frame.f_lasti)
    names: list[str] = []
    for x in earlier:
        if not (x.positions and step.positions):
            continue
        if x.opname.count("LOAD_FAST") == 2 and x.positions[::2] > step.positions[1::2]:
            names = [x.argval[1]]  # since Python 3.13, `u[0] = w` loads both names in one step
        elif x.positions[::2] == step.positions[::2]:
            if x.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                names.append(x.argval)
            elif x.opname.startswith(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF")):
                names = [x.argval if isinstance(x.argval, str) else x.argval[0]]
            elif x.opname == "CALL":
                names = []
    return names, step


def is_calling(name: str, frame: FrameType) -> bool:
    return name in frame.f_code.co_names and _spelling(frame)[0][-1:] == [name]


def _is_swapped(frame: FrameType) -> bool:
    modules = [x.__name__ for x in frame.f_globals.values() if type(x) is ModuleType]
    return "minigrad.numpy" in modules and frame.f_globals.get("np") is not np


def _for_a_write(frame: FrameType) -> str:
    if not is_transforming():
        return "Make it a tensor first, as in `out = mg.Tensor(np.zeros(n))` or np.zeros_like(t)"
    inside = "make it inside the function by a call of np, as in `np.zeros(n)` or `np.copy(u0)`"
    return (
        inside.capitalize()
        if _is_swapped(frame)
        else f"Write {SWAP}, and {inside}; or make it with np.zeros_like(t)"
    )


def _for_a_library(modules: list[str]) -> str | None:
    return next(
        (fix for x in modules for start, fix in _FIXES.items() if x.startswith(start)), None
    )


def _for_an_operator(sign: str, inner: list[str]) -> str:
    if sign == "%" and "minigrad.engine.tensor" not in inner:
        return "Write an f-string"
    return _for_a_library(inner[::-1]) or "Join a list of tensors first, with np.stack"


def _for_a_call(frame: FrameType, names: list[str], inner: list[str]) -> str | None:
    callee: Any = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}.get(names[0])
    for name in names[1:]:
        callee = getattr(callee, name, None) if isinstance(callee, ModuleType) else callee
    home = str(getattr(callee, "__module__", type(callee).__module__))
    if isinstance(callee, type) and issubclass(callee, complex | np.complexfloating):
        return "Write `x + 1j * y`"
    if isinstance(callee, type) and issubclass(callee, float | np.floating):
        return "Leave it out: a tensor of one entry serves as a number"
    if callee is list or callee is tuple or callee is sum:  # it runs a `map`
        return "Leave out float, and write np.exp for math.exp and its kin"
    if home in ("math", "cmath"):
        name = callee.__name__
        return f"Write {_OF_MATH.get(name, f'np.{name}')}"
    if names[-1] == "dot" and not isinstance(callee, type(np.dot)):
        return f"Write `{'.'.join(names[:-1]) or 'X'} @ t`"
    if home == "minigrad" and isinstance(callee, type):
        return "Join tensors with np.stack"
    if fix := _for_a_library([home, *reversed(inner)]):
        return fix
    if "minigrad.rules.writing" in inner:
        return _for_a_write(frame)
    if isinstance(callee, np.ndarray) and len(names) > 1:
        return _for_a_write(frame) if names[-1] in ("fill", "put") else f"Write np.{names[-1]}"
    if home.startswith("numpy") and not (_is_swapped(frame) or "minigrad.numpy.calls" in inner):
        has_list = not re.match("as|full|r_|c_", names[-1])
        return f"Write {SWAP}" + ", or join a list of tensors with np.stack" * has_list
    return None
