"""What is to be shown: the graph behind an output, the part that `wrt` feeds, and gradients."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from minigrad.chain.names import Names, printable
from minigrad.chain.notation import ENTRY
from minigrad.chain.steps import Copy, Step, Variables
from minigrad.chain.textbook import restated
from minigrad.core.kinds import Kind
from minigrad.engine.graph import Node
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor, handle
from minigrad.engine.values import require_real
from minigrad.engine.walks import between, history


class Subject:
    """`steps` lead from `start` to `root`, oldest first. With no `wrt`, they are all tracked ones.

    If `wrt` is one entry of an array, `start` is that array and `entry` the index.
    """

    def __init__(self, out: Any, wrt: Any, names: Mapping[str, Any] | None) -> None:
        self.notes, variables, root = list[str](), Variables(names), _root(out)
        if wrt is not None:
            require_number(out)
        start, entry = (None, None) if wrt is None else _find(root, wrt, variables)
        self.entry: tuple[int, ...] | None = entry
        copy = Copy(root, variables, start)
        self.start = next((step for step in copy.steps if start and step.node is start), None)
        if start and not self.start:
            raise ValueError("wrt lies inside a layer: pass that layer's input, weight or output")
        self.all_steps = restated(copy.steps, self.start)
        self.names, self.root = Names(self.all_steps), self.all_steps[-1]

        reached = {self.start}
        for step in self.all_steps:
            if step.tracked and (not start or not reached.isdisjoint(step.parents)):
                reached.add(step)
        self.steps = [step for step in self.all_steps if step in reached]
        # A complex step has no single local derivative, so it is shown as an array's is.
        self.is_real = not any(np.iscomplexobj(step.value) for step in self.all_steps)
        self.is_scalar = self.is_real and not any(step.shape for step in self.steps)
        if not self.is_real:
            self.notes.append("where z is complex, ∂/∂z stands for ∂/∂Re(z) − i·∂/∂Im(z)")
        for step in filter(reached.__contains__, copy.changed):
            name = printable(step.name or "a weight")
            self.notes.append(f"{name} changed between uses; each use has its own value")

        self.grads: dict[Step, Any] = {}
        if out.size == 1 and np.isrealobj(root.value):
            steps = {step.node: step for step in self.steps if step.node}
            grads = sweep(root, np.ones_like(root.value)[()], steps, report=self.notes.append)
            self.grads = {steps[node]: grad for node, grad in grads.items()}

    def are_finite(self, steps: Iterable[Step]) -> bool:
        found = [x for step in steps for x in (step.value, self.grads.get(step, 0))]
        scalars = [x for x in found if type(x) is not np.ndarray]
        return all(np.isfinite(x).all() for x in (scalars, *found) if type(x) in (list, np.ndarray))


def _root(out: Any) -> Node:
    if not isinstance(out, Tensor):
        raise TypeError(f"the output must be a tensor, not a {type(out).__name__}")
    if not out.requires_grad:
        raise ValueError(
            "the output has no graph: it was computed under no_grad, or from no tensor with "
            "requires_grad=True"
        )
    return out.node


def require_number(out: Any) -> None:
    if isinstance(out, Tensor):
        require_real(out)
    if isinstance(out, Tensor) and out.size != 1:
        raise ValueError(
            f"the output must be a single number, but has shape {out.shape}: pick an entry, or sum"
        )


def _find(root: Node, wrt: Any, variables: Variables) -> tuple[Node, tuple[int, ...] | None]:
    """Return the node that `wrt` stands for, and the index if it is one entry of that."""
    out = variables.name(root) or "the output"
    if isinstance(wrt, str):
        wrt = _named(root, wrt, variables, out)
    if not isinstance(wrt, Tensor):
        raise TypeError(f"wrt must be a tensor or a tensor's name, not a {type(wrt).__name__}")
    node, views, name = wrt.node, [], variables.name(wrt.node) or "wrt"
    if not node.tracked:
        raise ValueError(f"{name} is a constant: make it with mg.scalar or requires_grad=True")
    while not between(root, [node]):
        is_view = bool(node.parents) and node.primitive.kind is Kind.VIEW
        if not is_view or wrt.size != 1:
            advice = ". A slice is a new tensor: pass the whole array, or one entry" * is_view
            raise ValueError(
                f"{out} does not depend on {name}: no recorded path joins them{advice}"
            )
        views.append(node)
        node = node.parents[0]
    if not views or not node.shape:
        return node, None
    places = np.arange(node.value.size).reshape(node.shape)
    for view in reversed(views):
        places = view.primitive.forward(places, **view.params)
    return node, tuple(map(int, np.unravel_index(places.item(), node.shape)))


def _named(root: Node, name: str, variables: Variables, out: str) -> Tensor:
    nodes = history(root)
    found = [node for node in nodes if name in (variables.name(node), node.name)]
    found = [
        node for node in found if not (node.parents and node.parents[0] in found and _is_copy(node))
    ]
    if len(found) > 1:
        raise ValueError(f"{len(found)} tensors are named {name!r}: pass the tensor itself")
    if found:
        return handle(found[0])
    if entry := ENTRY.fullmatch(name):
        return _named(root, entry[1], variables, out)[tuple(map(int, entry[2].split(",")))]
    raise ValueError(f"{out} does not depend on a tracked tensor named {name!r}")


def _is_copy(node: Node) -> bool:
    """A transform works on a copy of its argument, under the same name."""
    return node.primitive.kind is Kind.COPY and node.value is node.args[0]
