"""Looks at the stack while a step is traced, for names and headings. No result depends on it."""

import inspect
from collections import Counter
from types import FrameType
from typing import Any

from minigrad.compiler.errors import is_library
from minigrad.compiler.program import Var
from minigrad.compiler.tracer import Tracer
from minigrad.core.arrays import plain
from minigrad.engine.chain_rule import propagate
from minigrad.engine.graph import Node
from minigrad.engine.recording import is_recording
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor

_MOST_NAMED = 2000  # ops; the source of a longer program is not for reading
_STEMS = {"linear": "net"} | dict.fromkeys(["sigmoid", "tanh", "relu", "softplus", "softmax"], "y")
_SWEEP, _PROPAGATE, _APPLY = sweep.__code__, propagate.__code__, Tensor.apply.__code__


class Observer:
    def __init__(self) -> None:
        self.top: FrameType | None = None  # the frame that calls the step
        self._phase, self._looks = "forward", 0
        self._frames: dict[FrameType, None] = {}  # one that is held keeps its variables
        self._grads: dict[Any, Any] = {}

    def look(self) -> str:
        """Return the part of a step that is running."""
        self._looks += 1
        if self._looks > _MOST_NAMED:
            return "the rest"
        frame, phase = inspect.currentframe(), "update" if self._phase != "forward" else "forward"
        while frame and frame is not self.top:
            code = frame.f_code
            if code is _SWEEP:
                phase = "backward"
                break
            if code is _APPLY and is_recording():
                phase = "forward"
            elif code is _PROPAGATE and frame.f_locals["pull"] is None:
                self._grads[frame.f_locals.get("node")] = frame.f_locals.get("g")
            elif not is_library(frame.f_globals.get("__name__")):
                self._frames[frame] = None
            frame = frame.f_back
        self._phase = phase
        return phase

    def name_variables(self) -> None:
        """Use the names of the step's own variables, and then those of a textbook."""
        for frame in self._frames:
            code = frame.f_code
            for name, x in frame.f_locals.items():
                is_own = name in code.co_varnames[code.co_argcount :] and code.co_name[0] != "<"
                if is_own and type(x) is Tensor and type(x.node) is Node:
                    _name(x.node.value, x.name or name)
        counts = Counter[str]()
        for node in sorted(filter(None, self._grads), key=lambda node: node.order):
            stem = _STEMS.get(node.primitive.name) if node.shape else None
            counts[stem or ""] += 1
            default = f"{stem}{counts[stem]}" if stem else None
            if given := _name(node.value, node.name or default):
                _name(plain(self._grads[node]), f"d_{given}")
        self._frames, self._grads = {}, {}


def _name(x: Any, name: str | None) -> str | None:
    """Give a computed value this name unless it has one, and return the one that it has."""
    if type(x) is not Tracer or type(var := x.variable) is not Var or not var.primitive:
        return None
    var.name = var.name or name
    return var.name
