"""Running a primitive and recording that it ran."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.engine.graph import Constant, Node
from minigrad.engine.recording import is_recording
from minigrad.engine.values import Value, seal
from minigrad.rules.primitive import Params, Primitive, Reach

# Most specific first: NumPy's errors keep their kind, and gain the op and the shapes.
_ERRORS = (np.exceptions.AxisError, np.linalg.LinAlgError, IndexError, ValueError, TypeError)


def run(primitive: Primitive, parents: list[Node], args: list[Value], params: Params) -> Node:
    """Return the node for `primitive(*args)`: a recorded one if a gradient may come back."""
    try:
        value = seal(primitive.forward(*args, **params))
    except _ERRORS as error:
        kind = next(kind for kind in _ERRORS if isinstance(error, kind))
        raise kind(f"{primitive.name} of {_shapes(args)}: {error}") from error
    if is_recording() and value.dtype.kind == "f":
        for parent in parents:
            if parent.tracked:
                return Node(primitive, tuple(parents), tuple(args), params, value)
    return Constant(value, parents[0].maker() if primitive.reach is Reach.VIEW else primitive)


def _shapes(args: Sequence[Any]) -> str:
    shapes = [str(np.shape(arg)) for arg in args]
    if len(shapes) == 1:
        return f"shape {shapes[0]}"
    return "shapes " + " and ".join(shapes if len(shapes) <= 4 else dict.fromkeys(shapes))
