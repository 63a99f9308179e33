"""`einsum`, composed from diagonals, sums and matrix products."""

import math
import re
import string
from itertools import combinations
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.core.primitive import implements
from minigrad.rules.layouts import ordered_like
from minigrad.rules.rearranging import rearrangement

# An operand is an array and a label for each axis: a letter, or a number for an axis of "...".
Labels = list[str | int]
Operand = tuple[Any, Labels]


@rearrangement
def _moved(x: Any, subscripts: str) -> Any:
    return np.einsum(subscripts, x)


@implements(np.einsum)
def einsum(*args: Any, optimize: Any = False, dtype: Any = None) -> Any:
    subscripts, *arrays = args if isinstance(args[0], str) else _from_sublists(args)
    arrays = [as_array(a) if dtype is None else as_array(a).astype(dtype) for a in arrays]
    small = [ordered_like(np.ones([min(n, 2) for n in a.shape]), a) for a in arrays]
    model = np.einsum(subscripts, *small)  # NumPy checks the notation, and chooses the layout
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    operands = [(a, _labels(s, a.ndim)) for a, s in zip(arrays, inputs.split(","), strict=True)]

    sizes: dict[str | int, int] = {}
    for a, labels in operands:
        for label, n in zip(labels, a.shape, strict=True):
            if n != 1 and sizes.get(label, 1) not in (1, n):
                raise ValueError(
                    f"einsum {subscripts!r}: axes of {sizes[label]} and {n} must match"
                )
            sizes[label] = sizes.get(label, 1) if n == 1 else n
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    dots = sum(isinstance(label, int) for label in sizes)
    wanted = _labels(output, len(output.replace("...", "")) + dots)

    if len(arrays) == 1 and len(wanted) == len(sizes):  # nothing is summed, so it is a view
        return _moved(arrays[0], subscripts)
    operands = [_simplified(a, labels, sizes) for a, labels in operands]
    while len(operands) > 1:
        plans = []
        for i, j in combinations(range(len(operands)), 2):
            rest = operands[:i] + operands[i + 1 : j] + operands[j + 1 :]
            kept = {*operands[i][1], *operands[j][1]} & set(wanted).union(*(x[1] for x in rest))
            plans.append((math.prod(sizes[label] for label in kept), i, j, rest, kept))
        _, i, j, rest, kept = min(plans, key=lambda plan: plan[0])  # the smallest result first
        operands = [*rest, _contracted(operands[i], operands[j], kept, sizes)]
    result = _arranged(operands[0], [[label] for label in wanted], sizes)
    return ordered_like(result, model) if wanted else result[()]


def _from_sublists(args: Any) -> list[Any]:
    letters = string.ascii_uppercase + string.ascii_lowercase
    words = [
        "".join("..." if k is Ellipsis else letters[k] for k in sublist)
        for sublist in (*args[1::2], *args[-1:] * (len(args) % 2))
    ]
    arrays = args[:-1:2]
    return ["->".join([",".join(words[: len(arrays)]), *words[len(arrays) :]]), *arrays]


def _labels(subscript: str, ndim: int) -> Labels:
    before, *after = re.split(r"\.\.\.", subscript)
    rest = "".join(after)
    return [*before, *range(len(before) + len(rest) - ndim, 0), *rest]


def _simplified(a: Any, labels: Labels, sizes: dict[str | int, int]) -> Operand:
    """Take the diagonal for each repeated label, and drop the axes that only broadcast."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            i, j, *_ = (k for k, other in enumerate(labels) if other == label)
            if a.shape[i] != a.shape[j]:
                raise ValueError(f"einsum: the axes {label!r} of shape {a.shape} have no diagonal")
            a = np.diagonal(a, 0, i, j)
            labels = [*(other for k, other in enumerate(labels) if k not in (i, j)), label]
    labels = [label for label, n in zip(labels, a.shape, strict=True) if n == sizes[label]]
    return (a if len(labels) == a.ndim else a.reshape([sizes[k] for k in labels])), labels


def _arranged(operand: Operand, groups: list[Labels], sizes: dict[str | int, int]) -> Any:
    """Give the operand one axis for each group of labels, and sum over its other labels."""
    (a, labels), order = operand, [label for group in groups for label in group]
    if unused := tuple(k for k, label in enumerate(labels) if label not in order):
        a, labels = a.sum(unused), [label for label in labels if label in order]
    if labels != order:
        a = a.transpose([labels.index(label) for label in order])
    shape = tuple(math.prod(sizes[label] for label in group) for group in groups)
    return a if a.shape == shape else a.reshape(shape)


def _contracted(a: Operand, b: Operand, kept: set[Any], sizes: dict[str | int, int]) -> Operand:
    batch = [label for label in a[1] if label in b[1] and label in kept]
    inner = [label for label in a[1] if label in b[1] and label not in kept]
    rows, columns = ([k for k in x[1] if k in kept and k not in batch] for x in (a, b))
    left, right = (
        _arranged(a, [batch, rows, inner], sizes),
        _arranged(b, [batch, inner, columns], sizes),
    )
    labels = [*batch, *rows, *columns]
    return (left @ right if inner else left * right).reshape([sizes[k] for k in labels]), labels
