"""One recorded call of a function, and its derivative as a linear map. Transforms build on it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.engine.graph import LITERAL, Constant, Node, history, tick
from minigrad.engine.leaf import Leaf
from minigrad.engine.nans import warn
from minigrad.engine.recording import Recording, is_recording
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor, handle, is_tracked
from minigrad.engine.trees import joined, leaves, walk
from minigrad.engine.values import Value, enter
from minigrad.rules.primitive import plain
from minigrad.rules.shapes import floats, identity, wide_enough


class Tape:
    """Runs `f(*args)`, with a fresh node for each leaf of `args`, whatever that leaf came from.

    Without those, a derivative inside another would also count the outer one's variable.
    `f` returns its output, and anything else that it wants to hand on.
    """

    def __init__(
        self, f: Callable[..., tuple[Any, Any]], args: Sequence[Any], names: Sequence[str]
    ) -> None:
        self.start = tick()
        boxed = [walk(_source, arg, path=name) for arg, name in zip(args, names, strict=False)]
        self.inputs: list[Node] = [x.node for x in leaves(boxed)]
        with Recording(True):
            try:
                out, self.aux = f(*boxed)
            except ValueError as error:  # NumPy's "setting an array element with a sequence"
                if isinstance(cause := error.__cause__, TypeError) and "tracked" in str(cause):
                    raise TypeError(str(cause)).with_traceback(error.__traceback__) from None
                raise
            self.out = walk(_snapshot, out, path="the result")
            self.outputs: list[Tensor] = leaves(self.out)
            root = joined(self.outputs)
        self.root: Node = root.node if self.outputs else Constant(root)
        self.is_nested = self._reaches_outside(self.root)
        self.report: Callable[[str], None] = warn

    def _reaches_outside(self, root: Node) -> bool:
        """Tell whether gradients can flow on from `root`, to a tensor from outside this call."""
        if not is_recording() or not root.tracked:
            return False
        return root.order < self.start or any(
            type(node) is Leaf or any(p.tracked and p.order < self.start for p in node.parents)
            for node in history(root, self.start)
        )

    def release(self, tree: Any) -> Any:
        """Turn the tensors in `tree` into plain NumPy, except those that gradients flow on from."""

        def released(path: str, x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            return x.copy() if self._reaches_outside(x.node) else _own(x)

        return walk(released, tree)

    def pull(self, cotangents: Sequence[Any]) -> list[Any]:
        """Return the gradient at each input, given the gradient at each output."""
        seed = joined(list(cotangents))
        lifted = self.is_nested and is_recording()
        seed = seed if is_tracked(seed) else plain(seed)
        grads = sweep(self.root, seed, self.inputs, lift if lifted else None, self.report)
        shares = [grads[x] if x in grads else np.zeros_like(x.value) for x in self.inputs]
        if lifted or is_tracked(seed):
            return [x.copy() if isinstance(x, Tensor) else Tensor(x) for x in shares]
        return [_own(x) for x in shares]

    def transposed(self) -> "Tape":
        """Return the tape of `pull`. That is linear, so pulling through it pushes tangents on."""
        faults, report = list[str](), self.report
        self.report = faults.append
        anywhere = [np.ones(y.shape, y.dtype) for y in self.outputs]
        tape = Tape(
            lambda *cotangents: (self.pull(cotangents), None), anywhere, [""] * len(anywhere)
        )
        self.report = report
        # The first sweep knows the user's op; the second would name one in its rule.
        tape.report = lambda fault: report(faults[0] if faults else fault)
        return tape


def _numbers(path: str, x: Any) -> Any:
    """Return a tensor's floats, or a private copy of anything else's."""
    try:
        value = floats(x._plain() if isinstance(x, Tensor) else enter(x))[()]
    except TypeError as error:
        raise TypeError(f"{path}: {error}") from None
    wide_enough(value.dtype)
    return value


def _source(path: str, x: Any) -> Tensor:
    source = _alias(x.node if is_tracked(x) else LITERAL, _numbers(path, x))
    source.name = getattr(x, "name", None) if isinstance(x, Tensor) else None
    return source.named(source.name or path) if path else source


def _snapshot(path: str, y: Any) -> Tensor:
    return _alias(y.node, y._plain()) if is_tracked(y) else handle(Constant(_numbers(path, y)))


def _alias(parent: Node, value: Value) -> Tensor:
    return handle(Node(identity, (parent,), (value,), {}, value))


def _own(x: Any) -> Any:
    return np.array(plain(x))[()]


def lift(node: Node) -> tuple[Tensor, list[Any]]:
    """Box a node's saved output and inputs. A leaf may hold another value by now."""
    return handle(node), [
        (_alias(parent, arg) if type(parent) is Leaf else handle(parent)) if parent.tracked else arg
        for parent, arg in zip(node.parents, node.args, strict=True)
    ]
