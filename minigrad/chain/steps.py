"""A copy of a graph that may be rearranged for a reader, with its constants and their names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minigrad.core.primitive import Params, Primitive
from minigrad.engine.graph import LITERAL, Node, name_of
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import identical
from minigrad.engine.walks import history
from minigrad.rules.arithmetic import positive
from minigrad.rules.shapes import convert, copied, identity

_SAME_VALUE = identity, copied, convert, positive
_OF_ANY_LAYER = {"weight", "bias"}  # names that tell one matrix from no other


@dataclass(eq=False, repr=False)
class Step:
    """A value, and unless it is an input, the op that gave it. Its gradient is that of `node`."""

    value: Any
    op: Any = None
    parents: Sequence["Step"] = ()
    args: Sequence[Any] = ()
    params: Params = field(default_factory=dict)
    name: str | None = None
    node: Node | None = None
    tracked: bool = False
    is_known: bool = True  # false of a constant whose origin is forgotten
    users: list["Step"] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.value, "shape", ())

    @property
    def is_weight(self) -> bool:
        return self.tracked and not self.parents

    def become(self, other: "Step") -> None:
        """Keep this value and its name, but say that it came as `other` did."""
        self.op, self.params = other.op, other.params
        self.parents, self.args = other.parents, other.args


def applied(op: Primitive, *inputs: Any, **params: Any) -> Step:
    parents = [x if isinstance(x, Step) else Step(x) for x in inputs]
    args, tracked = [x.value for x in parents], any(x.tracked for x in parents)
    return Step(op.forward(*args, **params), op, parents, args, params, tracked=tracked)


def in_order(steps: Sequence[Step]) -> list[Step]:
    """List all that the last step depends on, each after its inputs, and note the users of each.

    Those of `steps` keep their order, and any other comes just before its first use.
    """
    needed, waiting = {steps[-1]}, [steps[-1]]
    while waiting:
        waiting += (new := {*waiting.pop().parents} - needed)
        needed |= new
    found: dict[Step, None] = {}

    def add(step: Step) -> None:
        if step not in found:
            step.users = []
            for parent in step.parents:
                add(parent)
                parent.users.append(step)
            found[step] = None

    for step in steps:
        if step in needed and (step.parents or step is steps[-1]):
            add(step)
    return list(found)


class Variables:
    """Finds the names that a mapping such as `locals()` gives to tensors and to arrays."""

    def __init__(self, variables: Mapping[str, Any] | None) -> None:
        if not isinstance(variables, Mapping | None):
            raise TypeError(
                f"names must map names to tensors, as locals() does, not be a "
                f"{type(variables).__name__}"
            )
        self._tensors: dict[Node, str] = {}
        level = [(str(key), x) for key, x in (variables or {}).items() if str(key)[:1] != "_"]
        self._arrays: dict[int, tuple[int, str, Any]] = {}
        self._holders: dict[tuple[int, ...], dict[int, list[tuple[int, str]]]] = {}
        for depth in range(3):  # a variable's own name beats w[0], which beats w[0][1]
            for key, x in level:
                if isinstance(x, Tensor):
                    self._tensors.setdefault(x.node, key)
                elif type(x) is np.ndarray and x.dtype.kind in "biufc":
                    self._arrays.setdefault(id(x), (depth, key, x))
            level = [(f"{key}[{i}]", item) for key, x in level for i, item in _items(x)]

    def name(self, node: Node) -> str | None:
        own, variable = node.name or name_of(node), self._tensors.get(_leaf(node) or node)
        return variable if own is None or (own in _OF_ANY_LAYER and node.shape) else own

    def holding(self, value: Any) -> str | None:
        """An op copies a plain array, so that only its entries tell which variable it was."""
        if value.shape not in self._holders:  # so a large data set of another shape is never read
            holders = self._holders[value.shape] = {}
            for depth, key, x in self._arrays.values():
                if x.shape == value.shape:
                    holders.setdefault(_digest(x), []).append((depth, key))
        found = self._holders[value.shape].get(_digest(value), [])
        return found[0][1] if len(found) == 1 or (found and found[0][0] < found[1][0]) else None


def _digest(x: Any) -> int:
    return hash(np.asarray(x, np.promote_types(x.dtype, float)).tobytes())


def _items(x: Any) -> Iterable[tuple[Any, Any]]:
    """List a container's items, if its first one shows that it may hold tensors or arrays."""
    if not isinstance(x, dict | list | tuple):
        return ()
    first = next(iter(x.values() if isinstance(x, dict) else x), None)
    if not isinstance(first, Tensor | np.ndarray | dict | list | tuple):
        return ()
    return x.items() if isinstance(x, dict) else enumerate(x)


def _leaf(node: Node) -> Node | None:
    """Return the leaf behind one use of a constant."""
    return getattr(node, "leaf", None)


class Copy:
    """`steps` are those behind `root`, oldest first. `kept` gets one even if it only copies."""

    def __init__(self, root: Node, variables: Variables, kept: Node | None = None) -> None:
        self._variables, self._steps = variables, dict[Any, Step]()
        self.changed: dict[Step, None] = {}  # weights that had another value at a later use
        for node in reversed(history(root)):
            if node.parents:
                step = self._steps[node] = self._computed(node)
                if step.op in _SAME_VALUE and node is not kept and node is not root:
                    self._skip(node, step)
        last = self._input(root, root.current())
        self.steps = in_order([*self._steps.values(), last])

    def _computed(self, node: Node) -> Step:
        made = getattr(node, "reading", None) or node
        pairs = zip(made.parents, made.args, strict=True)
        parents = [
            self._literal(x, made.primitive) if parent is LITERAL else self._input(parent, x)
            for parent, x in pairs
        ]
        step = Step(node.value, made.primitive, parents, made.args, made.params)
        step.name, step.node, step.tracked = self._variables.name(node), node, node.tracked
        if step.tracked and not any(parent.tracked for parent in parents):  # a transform's input
            step.become(Step(None))
        return step

    def _skip(self, node: Node, step: Step) -> None:
        if step.name in (None, step.parents[0].name):
            self._steps[node] = step.parents[0]

    def _literal(self, value: Any, user: Primitive) -> Step:
        """Equal arrays count as one if one variable holds them, or if they play the same part."""
        if not np.ndim(value):
            return Step(value)
        name = self._variables.holding(value)
        key = name or user, value.shape, _digest(value)
        return self._steps.setdefault(key, Step(value, name=name))

    def _input(self, node: Node, value: Any) -> Step:
        key: Any = (leaf, id(value)) if (leaf := _leaf(node)) else node
        if key not in self._steps:
            self._steps[key] = self._first_use(node, value)
        step = self._steps[key]
        if step.is_weight and step.value is not value and not identical(step.value, value):
            self.changed[step] = None
        return step

    def _first_use(self, node: Node, value: Any) -> Step:
        name, is_known = self._variables.name(node), node.tracked or bool(_leaf(node))
        if getattr(node, "reading", None):
            step = self._computed(node)
            if any(x.name or x.parents or not x.is_known for x in step.parents):
                return step.parents[0] if step.op in _SAME_VALUE and not name else step
            is_known = True
        if np.ndim(value) and not node.tracked:
            name = name or self._variables.holding(value)
        return Step(value, name=name, node=node, tracked=node.tracked, is_known=is_known)
