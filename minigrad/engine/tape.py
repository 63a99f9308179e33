"""One recorded call of a function, and its derivative as a linear map. Transforms build on it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.alerts import warn
from minigrad.core.arrays import plain
from minigrad.core.primitive import Params
from minigrad.engine.graph import LITERAL, Constant, Node, tick
from minigrad.engine.leaf import Leaf
from minigrad.engine.nans import Report
from minigrad.engine.recording import Recording, is_recording
from minigrad.engine.running import Call
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor, handle, is_tracked
from minigrad.engine.trees import argument_name, joined, walk
from minigrad.engine.values import Value, enter, seal
from minigrad.engine.walks import ancestors, between
from minigrad.rules.layouts import laid_like
from minigrad.rules.shapes import copied, identity, wide_enough

Function = Callable[..., Any]
Argnums = int | Sequence[int]
_INTEGER = int, np.integer


class Tape:
    """Calls `f`, with a fresh node for each number or array in the `chosen` arguments.

    Without those, a derivative inside another would also count the outer one's variable.
    """

    def __init__(
        self,
        f: Function,
        argnums: Argnums,
        args: Sequence[Any],
        kwargs: Params,
        has_aux: bool = False,
    ) -> None:
        self.start = tick()
        self.inputs: list[Node] = []
        self.outputs: list[Tensor] = []
        boxed, places = list(args), _places(argnums, len(args))
        for i in places:
            boxed[i] = walk(self._input, args[i], path=argument_name(f, i))
        self.chosen = (
            args[places[0]] if isinstance(argnums, _INTEGER) else tuple(args[i] for i in places)
        )
        with Recording(True), Call(self.inputs, self.start):  # `Call` lists the tape as running
            try:
                out = f(*boxed, **kwargs)
            except ValueError as error:  # NumPy's "setting an array element with a sequence"
                if isinstance(cause := error.__cause__, TypeError) and "tracked" in str(cause):
                    raise TypeError(str(cause)).with_traceback(error.__traceback__) from None
                raise
            if has_aux:
                if not isinstance(out, tuple) or len(out) != 2:
                    raise TypeError(
                        "with has_aux=True, the function must return a pair (number, anything)"
                    )
                out, self.aux = out
            self.out = walk(self._output, out, path="the result")
            root = joined(self.outputs)  # as one array, since a sweep has one root
        self.root: Node = root.node if self.outputs else Constant(root)
        own = self._own_history(self.root)
        self.is_nested = own is None and is_recording()  # so it may be differentiated again
        self.paths = set(between(self.root, self.inputs)) if own is None else own
        self.report: Report = warn

    def _input(self, path: str, x: Any) -> Tensor:
        source = _alias(x.node if is_tracked(x) else LITERAL, _numbers(path, x))
        source.node.name = (isinstance(x, Tensor) and x.name) or path or None
        self.inputs.append(source.node)
        return source

    def _output(self, path: str, y: Any) -> Tensor:
        is_computed = is_tracked(y) and y.node.parents
        if not is_computed:  # a leaf may change
            y = _alias(y.node, y.plain()) if is_tracked(y) else handle(Constant(_numbers(path, y)))
        self.outputs.append(handle(y.node))
        return self.outputs[-1]

    def _own_history(self, root: Node) -> set[Node] | None:
        """Return the tracked nodes behind `root`, or None if one is from outside this call."""
        nodes = ancestors(root, self.start) if root.tracked else []
        own = {x for x in nodes if x.order > self.start and x.parents}
        return own if len(own) == len(nodes) else None

    def result(self) -> Any:
        """Return the output: plain NumPy, unless gradients can flow on from it."""
        return walk(lambda path, y: y if self.is_nested else _own(y), self.out)

    def extras(self) -> Any:
        """Do the same for each tensor in what `f` handed on."""

        def released(path: str, x: Any) -> Any:
            is_own = isinstance(x, Tensor) and not (
                is_tracked(x) and self._own_history(x.node) is None
            )
            return _own(x) if is_own else x

        return walk(released, self.aux)

    def pull(self, cotangents: Sequence[Any]) -> list[Any]:
        """Return the gradient at each input, given the gradient at each output."""
        seed = joined(list(cotangents))
        lifted = self.is_nested and is_recording()
        seed = seed if is_tracked(seed) else plain(seed)
        boxing = lift if lifted else None
        grads = sweep(self.root, seed, self.inputs, boxing, self.report, self.paths)
        shares = [grads[x] if x in grads else np.zeros_like(x.value)[()] for x in self.inputs]
        if lifted or is_tracked(seed):
            shares = [x if isinstance(x, Tensor) else Tensor(x) for x in shares]
            return [copied(x, order="C") if x.ndim else identity(x) for x in shares]
        return [_own(x, "C") for x in shares]


def _places(argnums: Any, count: int) -> list[int]:
    numbers: Any = [argnums] if isinstance(argnums, _INTEGER) else argnums
    places = [i % count for i in numbers if -count <= i < count]
    if len(set(places)) != len(numbers):
        raise TypeError(
            f"argnums={argnums} must name different positional arguments, of which "
            f"this call has {count}"
        )
    return places


def _numbers(path: str, x: Any) -> Any:
    """Return a tensor's floats, or a private copy of anything else's."""
    try:
        value = x.plain() if isinstance(x, Tensor) else enter(x)
    except TypeError as error:
        raise TypeError(f"{path}: {error}") from None
    value = value if wide_enough(value.dtype).kind == "f" else seal(value.astype(np.float64))
    return seal(laid_like(value, x)) if value.shape and hasattr(x, "strides") else value


def _alias(parent: Node, value: Value) -> Tensor:
    return handle(Node(identity, (parent,), (value,), {}, value))


def _own(x: Any, order: Any = "K") -> Any:
    x = plain(x)
    return x.copy(order) if isinstance(x, np.ndarray) else x


def lift(node: Node) -> tuple[Tensor, list[Any]]:
    """Box a node's saved output and inputs. A leaf may hold another value by now."""
    return handle(node), [
        arg if not x.tracked else _alias(x, arg) if isinstance(x, Leaf) else handle(x)
        for x, arg in zip(node.parents, node.args, strict=True)
    ]
