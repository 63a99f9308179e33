"""What to call each value: the user's name, a short formula, its number, or a made-up letter."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from minigrad.chain.layers import ACTIVATIONS, PRODUCTS
from minigrad.chain.symbols import spell
from minigrad.chain.terms import Term, dots, number, series
from minigrad.engine.graph import Node, name_of
from minigrad.engine.tensor import Tensor
from minigrad.rules.shapes import identity

_SHORT, _LONG = 6, 26  # parts of a formula that stands in for a name, and of one that defines it


@dataclass(eq=False)
class Label:
    """A value's name. Several values of one name are told apart by `copy`: h⁽¹⁾, h⁽²⁾."""

    text: str
    is_given: bool
    copy: int = 0


def original(node: Node) -> Node:
    """Return the leaf behind one use of a constant, or else the node itself."""
    return getattr(node, "leaf", None) or node


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Names:
    """Hands out one label for each value. `variables` is a mapping such as `locals()`."""

    def __init__(self, variables: Mapping[str, Any] | None) -> None:
        if not isinstance(variables, Mapping | None):
            raise TypeError(
                f"names must map names to tensors, as locals() does, not be a "
                f"{type(variables).__name__}"
            )
        self._variables: dict[Node, str] = {}
        self._labels: dict[tuple[Node, int], Label] = {}
        level = [(str(key), x) for key, x in (variables or {}).items() if str(key)[:1] != "_"]
        for _ in range(3):  # a variable's own name beats w[0], which beats w[0][1]
            for key, x in level:
                if isinstance(x, Tensor):
                    self._variables.setdefault(x.node, key)
            level = [(f"{key}[{i}]", item) for key, x in level for i, item in _items(x)]

    def given(self, node: Node) -> str | None:
        # A transform works on a copy of its argument, under the same name.
        name, is_copy = self._name(node), node.parents and node.primitive is identity
        return None if is_copy and name == self._name(node.parents[0]) else name

    def _name(self, node: Node) -> str | None:
        return node.name or name_of(node) or self._variables.get(original(node))

    def of(self, node: Node, value: Any = None, letter: str = "") -> Term:
        """Return the name of `node`. Each `value` that a constant has held gets its own."""
        key = original(node), id(value)
        if key not in self._labels:
            given = self.given(node)
            self._labels[key] = Label(printable(given or letter or _letter(node)), bool(given))
        return Term("name", self._labels[key])

    def settle(self, terms: Iterable[Term]) -> None:
        """Number the labels that appear in `terms`, so that no two read the same."""
        used = {part.value for term in terms for part in term.walk() if part.kind == "name"}
        labels = [label for label in self._labels.values() if label in used]
        taken = {label.text for label in labels if label.is_given}
        uses = Counter((label.text, label.is_given) for label in labels)
        numbers: defaultdict[Any, count[int]] = defaultdict(lambda: count(1))
        for label in labels:
            key = label.text, label.is_given
            if label.is_given:
                label.copy = next(numbers[key]) if uses[key] > 1 else 0
            elif uses[key] > 1 or label.text in taken:
                label.text = next(x for n in numbers[key] if (x := f"{key[0]}{n}") not in taken)


def _items(x: Any) -> Iterable[tuple[Any, Any]]:
    """List a container's items, if its first one shows that it may hold tensors."""
    if not isinstance(x, dict | list | tuple):
        return ()
    first = next(iter(x.values() if isinstance(x, dict) else x), None)
    if not isinstance(first, Tensor | dict | list | tuple):
        return ()
    return x.items() if isinstance(x, dict) else enumerate(x)


def _letter(node: Node) -> str:
    if not node.parents:
        return "w" if node.tracked else "c"
    return "a" if node.primitive in ACTIVATIONS else "z" if node.primitive in PRODUCTS else "u"


class Speller:
    """Writes values in terms of the nodes that go by a name. Meet the `varying` ones oldest first.

    Any other value that has no short formula is written as its number.
    """

    def __init__(self, names: Names, varying: Container[Node], labelled: set[Node]) -> None:
        self.names, self.varying, self.labelled = names, varying, labelled
        self._known: dict[Node, Term] = {}

    def definition(self, node: Node, depth: int = 3) -> Term:
        """Return the formula that `node` was computed by, with … for what is too long."""
        if node not in self._known:
            args = [self._operand(node, i, depth - 1) for i in range(len(node.args))]
            term = spell(node.primitive, args, node.args, node.params)
            if term.size > _LONG and term.kind == "sum":
                term = series(term.parts[0], dots(), term.parts[-1])
            if term.size > _LONG:
                term = spell(node.primitive, [dots() for _ in args], node.args, node.params)
            self._known[node] = term
        return self._known[node]

    def mention(self, node: Node) -> Term:
        """Return a brief way to write the value of `node`, a varying one."""
        if not self._has_label(node) and _is_short(term := self.definition(node)):
            is_anonymous = not any(x.kind == "name" and x.value.is_given for x in term.walk())
            if not (is_anonymous and node.primitive in ACTIVATIONS):
                return term
        return self.names.of(node)

    def inputs(self, node: Node) -> list[Term]:
        return [
            self.mention(parent) if parent in self.varying else self._operand(node, i, 3)
            for i, parent in enumerate(node.parents)
        ]

    def _has_label(self, node: Node) -> bool:
        return node in self.labelled or bool(self.names.given(node))

    def _operand(self, node: Node, i: int, depth: int) -> Term:
        parent, value = node.parents[i], node.args[i]
        if self._has_label(parent):
            return self.names.of(parent, None if parent in self.varying else value)
        if parent in self.varying:
            return self.definition(parent)
        if parent.parents and depth > 0:
            term = self.definition(parent, depth)
            if _is_short(term) and term.contains("name"):
                return term
        if not np.ndim(value):
            return number(value)
        if node not in self.varying:
            return dots()
        return self.names.of(parent, value, "x" if node.primitive in PRODUCTS else "c")


def _is_short(term: Term) -> bool:
    return term.size <= _SHORT and not term.contains("dots")
