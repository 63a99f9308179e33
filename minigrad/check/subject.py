"""The function under test, as one vector of outputs that depends on a list of named arrays."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.engine.graph import tick
from minigrad.engine.leaf import Leaf
from minigrad.engine.running import Transforming, without_buffers
from minigrad.engine.sweep import sweep
from minigrad.engine.tape import lift
from minigrad.engine.tensor import Tensor, handle, is_tracked
from minigrad.engine.trees import argument_name, joined, leaves, walk
from minigrad.engine.values import enter, require_real
from minigrad.engine.walks import history


def is_module(x: Any) -> bool:
    return hasattr(x, "named_parameters")


class Subject:
    """Holds the inputs in leaves: new ones for the arguments, and the modules' own parameters."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], on_tensors: bool) -> None:
        self.f, self.on_tensors = f, on_tensors
        self.names = [argument_name(getattr(f, "forward", f), i) for i in range(len(args))]
        self.inputs: dict[Leaf, str] = {}
        self.whole_numbers: dict[Leaf, str] = {}  # such as labels and indices
        self._as_given: dict[Leaf, Any] = {}
        self._adopt("", f)
        self.args = [
            walk(self._adopt, x, path=name) for x, name in zip(args, self.names, strict=True)
        ]

    def _adopt(self, path: str, x: Any) -> Any:
        if is_module(x):
            for name, p in x.named_parameters():
                if p.requires_grad:
                    self.inputs[p.node] = f"{path}.{name}".lstrip(".")
        if not isinstance(x, Tensor | int | float) and not hasattr(type(x), "__array__"):
            return x
        if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "SUT":  # such as labels
            return x
        value = enter(plain(x))
        leaf = Leaf(value, tracked=True, name=path)
        (self.inputs if value.dtype.kind == "f" else self.whole_numbers)[leaf] = path
        self._as_given[leaf] = x
        return leaf

    def vary(self, leaf: Leaf) -> None:
        """Treat an argument of whole numbers as real numbers."""
        if leaf in self.whole_numbers:
            leaf.value = enter(leaf.value, np.float64)
            self.inputs[leaf] = self.whole_numbers.pop(leaf)

    def find_other_inputs(self) -> None:
        """Add the tracked leaves that `f` uses without taking them as arguments."""
        start = tick()
        if is_tracked(out := self.evaluate()):
            found = [x for x in history(out.node) if isinstance(x, Leaf) and x.order < start]
            for k, leaf in enumerate(reversed(found)):
                self.inputs.setdefault(leaf, leaf.name or f"tensor {k + 1}")

    def arguments(self, on_tensors: bool = False) -> list[Any]:
        """Return the arguments at the current point, in memory that a callee may write to."""

        def argument(path: str, x: Any) -> Any:
            if not isinstance(x, Leaf):
                return x
            if x in self.whole_numbers:
                return self._as_given[x]
            return handle(x).copy() if on_tensors or self.on_tensors else np.array(x.value)[()]

        return list(walk(argument, self.args))

    def evaluate(self) -> Any:
        """Return all outputs in one vector."""
        with Transforming():
            out = without_buffers(self.f(*self.arguments()))
        if out is None:
            raise TypeError("the function returned None, so there is nothing to check")
        self.shape = getattr(out, "shape", None)
        require_real(out := joined([as_array(y).reshape(-1) for y in leaves(out)]))
        return out

    def precision(self) -> float:
        """Return the machine epsilon of the narrowest floats in the computation."""
        out = self.evaluate()
        dtypes = {x.dtype for x in (history(out.node) if is_tracked(out) else [out])}
        return max(float(np.finfo(d if d.kind in "fc" else float).eps) for d in dtypes)

    def pull(self, out: Any, seed: Any, lifted: bool = False) -> list[Any]:
        """Return the engine's gradient of `seed @ out` at each input."""
        grads = {}
        if is_tracked(out):
            targets, seed = list(self.inputs), seed.astype(out.dtype)
            grads = sweep(out.node, seed, targets, lift if lifted else None, lambda fault: None)
        return [grads.get(leaf, np.zeros(leaf.shape)) for leaf in self.inputs]


@contextmanager
def moved(shifts: dict[Leaf, Any]) -> Iterator[None]:
    """Shift some leaves, in float64, and afterwards put them back as they were."""
    saved = [(leaf, leaf.current(), leaf.loan) for leaf in shifts]
    try:
        for leaf, value, _ in saved:
            leaf.value, leaf.loan = enter(value.astype(np.float64) + shifts[leaf]), None
        yield
    finally:
        for leaf, value, loan in saved:
            leaf.value, leaf.loan = value, loan


def line(evaluate: Callable[[], Any], direction: dict[Leaf, Any]) -> Callable[[float], Any]:
    """Return the outputs as a function of how far the inputs have moved along `direction`."""
    centre = np.asarray(plain(evaluate()), float)

    def at(distance: float) -> Any:
        if not distance:
            return centre
        try:
            with moved({leaf: distance * way for leaf, way in direction.items()}):
                out = np.asarray(plain(evaluate()), float)
        except (ValueError, ArithmeticError):  # the step has left the function's domain
            return centre * np.nan
        return out if out.shape == centre.shape else centre * np.nan

    return at
