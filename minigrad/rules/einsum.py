"""`einsum`, composed from diagonals, sums and matrix products."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.core.primitive import implements
from minigrad.rules.layouts import ordered_like
from minigrad.rules.rearranging import rearrangement

Operand = tuple[Any, Sequence[str]]  # an array, and a letter for each axis

_moved = rearrangement(np.einsum)


def _operands(call: Sequence[Any]) -> slice:
    """They follow the subscripts, or else each comes before its own list of them."""
    return slice(1, None) if isinstance(call[0], str) else slice(0, -1, 2)


@lru_cache
def _spelled_out(*call: Any) -> Any:
    """Return the letters of the inputs and of the output, given shapes in place of operands."""
    args, places = list(call), _operands(call)
    args[places] = [np.broadcast_to(0, shape) for shape in call[places]]
    report = np.einsum_path(*args, optimize=False)[1]  # it checks the sizes, and replaces "..."
    return re.findall(r"([\w,]*)->(\w*)", report)[0]


@implements(np.einsum)
def einsum(*args: Any, optimize: Any = False, dtype: Any = None) -> Any:
    call, places = list(args), _operands(args)
    arrays = [as_array(a) if dtype is None else as_array(a).astype(dtype) for a in args[places]]
    call[places] = [ordered_like(np.ones([min(n, 2) for n in a.shape]), a) for a in arrays]
    model = np.einsum(*call)  # NumPy checks the notation, and chooses the layout
    call[places] = [a.shape for a in arrays]
    inputs, wanted = _spelled_out(*(x if isinstance(x, str) else tuple(x) for x in call))

    operands: list[Operand] = list(zip(arrays, inputs.split(","), strict=True))
    sides = [side for a, labels in operands for side in zip(labels, a.shape, strict=True)]
    sizes = dict(sides) | {label: n for label, n in sides if n != 1}
    if len(arrays) == 1 and len(wanted) == len(sizes):  # nothing is summed
        return _view(operands[0], wanted)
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


def _view(operand: Operand, wanted: Sequence[str]) -> Any:
    """Order the axes, and take the diagonal for each repeated label."""
    a, labels = operand
    return _moved(a, [labels.index(k) for k in labels], [labels.index(k) for k in wanted])


def _simplified(a: Any, labels: Sequence[str], sizes: dict[str, int]) -> Operand:
    """Leave one axis for each label, and none that only broadcasts."""
    if len(distinct := list(dict.fromkeys(labels))) < len(labels):
        a, labels = _view((a, labels), distinct), distinct
    labels = [label for label, n in zip(labels, a.shape, strict=True) if n == sizes[label]]
    return (a if len(labels) == a.ndim else a.reshape([sizes[k] for k in labels])), labels


def _arranged(operand: Operand, groups: list[list[str]], sizes: dict[str, int]) -> Any:
    """Give the operand one axis for each group of labels, and sum over its other labels."""
    (a, labels), order = operand, [label for group in groups for label in group]
    if unused := tuple(k for k, label in enumerate(labels) if label not in order):
        a, labels = a.sum(unused), [label for label in labels if label in order]
    if labels != order:
        a = a.transpose([labels.index(label) for label in order])
    shape = tuple(math.prod(sizes[label] for label in group) for group in groups)
    return a if a.shape == shape else a.reshape(shape)


def _contracted(a: Operand, b: Operand, kept: set[Any], sizes: dict[str, int]) -> Operand:
    batch = [label for label in a[1] if label in b[1] and label in kept]
    inner = [label for label in a[1] if label in b[1] and label not in kept]
    rows, columns = ([k for k in x[1] if k in kept and k not in batch] for x in (a, b))
    left, right = (
        _arranged(a, [batch, rows, inner], sizes),
        _arranged(b, [batch, inner, columns], sizes),
    )
    labels = [*batch, *rows, *columns]
    return (left @ right if inner else left * right).reshape([sizes[k] for k in labels]), labels
