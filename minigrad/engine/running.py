"""Which values a running transform is differentiating."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.primitive import interpreter
from minigrad.engine.graph import Constant, Node
from minigrad.engine.recording import is_recording
from minigrad.engine.trees import walk
from minigrad.engine.walks import ancestors, oldest_first

# Of all threads: a transform's function may hand its work to others.
_running: list["Call"] = []
# Of this thread or task alone, since it changes what `minigrad.numpy` returns.
_transforming = ContextVar("transforming", default=False)
is_transforming = _transforming.get
_has_made_leaves = False


def expect_tensors() -> None:
    global _has_made_leaves
    _has_made_leaves = True


def may_meet_tensors() -> bool:
    """Tell whether any can be about. In a program that only uses transforms, mostly none is."""
    return bool(_has_made_leaves or _running or is_transforming() or interpreter())


class Transforming:
    """A block in which `minigrad.numpy` makes arrays that can take boxed values."""

    def __enter__(self) -> None:
        self._token = _transforming.set(True)

    def __exit__(self, *error: object) -> None:
        _transforming.reset(self._token)


def without_buffers(tree: Any) -> Any:
    """Return a result with true arrays in place of those that such a block has made."""
    return walk(lambda path, x: plain(x) if isinstance(x, np.ndarray) else x, tree)


class Call(Transforming):
    """A block in which a transform's function runs on `inputs`."""

    def __init__(self, inputs: Iterable[Node], start: int) -> None:
        self.start = start
        self.depends = dict.fromkeys(inputs, True)
        self.numbers: list[Any] = []  # the tensors that `item` has given out

    def __enter__(self) -> None:
        super().__enter__()
        _running.append(self)

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        _running.remove(self)
        for number in self.numbers:  # a logged loss must not keep its graph alive
            number.node = Constant(number.node.value)

    def reaches(self, root: Node) -> bool:
        """Tell whether `root` depends on an input. All questions together take linear time."""
        for node in oldest_first(ancestors(root, self.start, self.depends)):
            if node not in self.depends:
                is_new = node.order > self.start
                self.depends[node] = is_new and any(map(self.depends.get, node.parents))
        return self.depends[root]


def differentiating(node: Node) -> Call | None:
    """Return the outermost running call whose derivative passes through `node`."""
    if not (_running and node.tracked and is_recording()):
        return None
    return next((call for call in tuple(_running) if call.reaches(node)), None)


def refuse_if_differentiated(values: Iterable[Any], action: str, advice: str) -> None:
    nodes = (getattr(x, "node", None) for x in values)
    if _running and any(isinstance(x, Node) and differentiating(x) for x in nodes):
        raise TypeError(
            f"{action} would lose the derivative that a transform is taking: {advice}, "
            "or take the value's .data if no derivative should flow"
        )
