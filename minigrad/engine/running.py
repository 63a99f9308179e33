"""Which values a running transform is differentiating."""

from collections.abc import Iterable
from typing import Any

from minigrad.core.primitive import Boxed
from minigrad.engine.graph import Constant, Node
from minigrad.engine.recording import is_recording
from minigrad.engine.walks import ancestors, oldest_first

# Of all threads: a transform's function may hand its work to others.
_running: list["Call"] = []


class Call:
    """A block in which a transform's function runs on `inputs`."""

    def __init__(self, inputs: Iterable[Node], start: int) -> None:
        self.start = start
        self.depends = dict.fromkeys(inputs, True)
        self.numbers: list[Any] = []  # the tensors that `item` has given out

    def __enter__(self) -> None:
        _running.append(self)

    def __exit__(self, *error: object) -> None:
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
    if _running and any(isinstance(x, Boxed) and differentiating(x.node) for x in values):  # type: ignore[attr-defined]
        raise TypeError(
            f"{action} would lose the derivative that a transform is taking: {advice}, "
            "or take the value's .data if no derivative should flow"
        )
