"""One recorded call of a function, and its derivative as a linear map. Transforms build on it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.alerts import warn
from minigrad.core.arrays import plain
from minigrad.core.primitive import Boxed, Params
from minigrad.engine.batches.batch import Batch, Levels, innermost
from minigrad.engine.graph import LITERAL, Constant, Node, tick
from minigrad.engine.leaf import Leaf
from minigrad.engine.leftovers import Input, has_live_sources
from minigrad.engine.nans import Report
from minigrad.engine.recording import Recording, is_recording
from minigrad.engine.running import Call, without_buffers
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor, handle, is_tracked
from minigrad.engine.trees import argument_name, argument_places, joined, walk
from minigrad.engine.values import Value, enter, require_real, seal
from minigrad.engine.walks import ancestors, between
from minigrad.rules.layouts import laid_like
from minigrad.rules.shapes import copied, identity, wide_enough

Function = Callable[..., Any]
Argnums = int | Sequence[int]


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
        self.start, self.levels = tick(), Levels()  # under `vmap`, each sample has its own inputs
        self.inputs: list[Input] = []
        self.outputs: list[Tensor] = []
        boxed, places = list(args), argument_places(argnums, len(args))
        for i in places:
            boxed[i] = walk(self._input, args[i], path=argument_name(f, i))
        self.chosen = tuple(args[i] for i in places) if np.iterable(argnums) else args[places[0]]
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
        is_live = own is None and has_live_sources(self.root, self.inputs, self.start)
        self.is_nested = is_live and is_recording()  # so it may be differentiated again
        for x in self.inputs:
            x.is_spent = not self.is_nested
        self.paths = set(between(self.root, self.inputs)) if own is None else own
        self.report: Report = warn

    def _input(self, path: str, x: Any) -> Any:
        x = self.levels.lowered(x)
        node = Input(x.node if is_tracked(x) else LITERAL, _numbers(path, x))
        node.name = (isinstance(x, Tensor) and x.name) or path or None
        self.inputs.append(node)
        return self.levels.raised(handle(node))

    def _output(self, path: str, y: Any) -> Any:
        require_real(y := self.levels.lowered(y))
        is_computed = is_tracked(y) and y.node.parents
        if not is_computed:  # a leaf may change
            y = _alias(y.node, y.plain()) if is_tracked(y) else handle(Constant(_numbers(path, y)))
        self.outputs.append(handle(y.node))
        return self.levels.raised(self.outputs[-1])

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
            is_outer = is_tracked(y := innermost(x)) and self._own_history(y.node) is None
            return _own(x) if isinstance(y, Tensor) and not is_outer else x

        return walk(released, without_buffers(self.aux))

    def pull(self, cotangents: Sequence[Any]) -> list[Any]:
        """Return the gradient at each input, given the gradient at each output."""
        seed = joined([*map(self.levels.lowered, cotangents)])
        boxing = lift if self.is_nested and is_recording() else None
        seed = seed if (is_live := is_tracked(innermost(seed))) else plain(seed)
        report = seed.level.fail if type(seed) is Batch else self.report  # one row is to say it
        grads = sweep(self.root, seed, self.inputs, boxing, report, self.paths)
        shares = [grads[x] if x in grads else np.zeros_like(x.value)[()] for x in self.inputs]
        if boxing or is_live:
            shares = [x if isinstance(x, Boxed) else Tensor(x) for x in shares]
            shares = [copied(x, order="C") if x.ndim else identity(x) for x in shares]
        return [self.levels.raised(x if boxing or is_live else _own(x, "C")) for x in shares]


def _numbers(path: str, x: Any) -> Any:
    """Return a tensor's floats, or a private copy of anything else's."""
    try:
        value = x.plain() if isinstance(x, Tensor) and x.dtype.kind != "c" else enter(plain(x))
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
