"""Restating a graph in a textbook's terms: fused ops are spelled out, and spelled ones named."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from minigrad.chain.steps import Step, applied, in_order
from minigrad.core.kinds import Kind
from minigrad.engine.readings import caption
from minigrad.rules.activations import log_softmax_op, relu, sigmoid, softmax_op
from minigrad.rules.arithmetic import add, divide, multiply, negative, power, subtract
from minigrad.rules.elementary import exp, log, reciprocal
from minigrad.rules.layers import cross_entropy_op, linear
from minigrad.rules.norms import length
from minigrad.rules.products import matmul
from minigrad.rules.reductions import averaged, largest, summed
from minigrad.rules.selection import maximum
from minigrad.rules.shapes import reshaped, transposed

_INGREDIENTS = {add, subtract, multiply, divide, negative, reciprocal, power, exp}
_INGREDIENTS |= {summed, largest, maximum, reshaped}
_LONGEST_RECIPE = 7  # steps


@np.errstate(all="ignore")
def restated(
    steps: Sequence[Step], kept: Step | None, *more: Step, everywhere: bool = False
) -> list[Step]:
    """Change `steps`, and return the new list of them. `kept` and `more` stay among them.

    The activation of a single number is recognised only if it has a name, or with `everywhere`.
    """
    staying = {kept, *more} if kept else {*more}
    for step in steps:
        if step.op in SPELLED_OUT:
            step.become(SPELLED_OUT[step.op](*step.parents, **step.params))
        elif other := (
            _activation(step, staying, everywhere)
            or _picked_by_label(step, staying)
            or _squared_norm(step, staying)
        ):
            step.become(other)
    for first, second in pairwise(filter(log_in, steps)):
        _relate(first, second)
        _relate(second, first)
    return in_order(steps)


def log_in(step: Step) -> Step | None:
    """Return the logarithm, if this is a product such as `y * log(p)`."""
    factors = (x.parents[0] if x.op is transposed else x for x in step.parents)
    return next((x for x in factors if x.op is log and step.op in (multiply, matmul)), None)


def _linear(x: Step, weight: Step, bias: Step) -> Step:
    factors = (x, applied(transposed, weight, axes=(1, 0))) if x.shape[1:] else (weight, x)
    return applied(add, applied(matmul, *factors), bias)


def _log_softmax(z: Step, axis: Any) -> Step:
    return applied(log, applied(softmax_op, z, axis=axis))


def _cross_entropy(z: Step, labels: Any, one_hot: Any, **_: Any) -> Step:
    z = z.parents[0] if z.op is reshaped and z.parents[0].shape[-1:] == z.shape[-1:] else z
    terms = applied(multiply, one_hot.reshape(z.shape), _log_softmax(z, -1))
    total = applied(summed, terms, axis=None, keepdims=False)
    return applied(divide, applied(negative, total), len(labels))


def _binary_cross_entropy(z: Step, y: Step) -> Step:
    p = applied(sigmoid, z)
    yes = applied(multiply, y, applied(log, p))
    no = applied(multiply, applied(subtract, 1, y), applied(log, applied(subtract, 1, p)))
    if not z.shape:
        return applied(negative, applied(add, yes, no))
    return applied(negative, applied(averaged, applied(add, yes, no), axis=None, keepdims=False))


SPELLED_OUT: dict[Any, Callable[..., Step]] = {
    linear: _linear,
    log_softmax_op: _log_softmax,
    cross_entropy_op: _cross_entropy,
    caption("binary_cross_entropy"): _binary_cross_entropy,
}


def _relate(yes: Step, no: Step) -> None:
    """Find the `1 - y` in `(1 - y) * log(1 - p)`, which NumPy worked out before a tensor saw it."""
    y, rest = (min(x.parents, key=lambda factor: factor.tracked) for x in (yes, no))
    if rest.tracked or rest.parents or (rest.node and rest.name) or y.tracked or not y.shape:
        return
    if _logs_a_difference(no) and np.array_equal(rest.value, 1.0 - y.value):
        no.parents = [applied(subtract, 1, y) if x is rest else x for x in no.parents]


def _logs_a_difference(product: Step) -> bool:
    inner = (log_in(product) or product).parents[0]
    return any(x.op is subtract for x in (inner.parents if inner.op is add else [inner]))


def _squared_norm(step: Step, kept: Container[Step]) -> Step | None:
    """Restate ‖x‖² as Σ x², whose slope has no ‖x‖/‖x‖ in it."""
    if step.op is not power or step.parents[0].op is not length:
        return None
    norm, exponent = step.parents
    if norm.name or norm in kept or exponent.node or not np.array_equal(exponent.value, 2):
        return None
    return applied(summed, applied(power, norm.parents[0], 2), **norm.params)


def _picked_by_label(step: Step, kept: Container[Step]) -> Step | None:
    """Restate `log(p[rows, labels])` and `log(p)[rows, labels]` with one-hot rows."""
    inner = step.parents[0] if len(step.parents) == 1 else step
    if len(inner.parents) != 1 or log not in (step.op, inner.op):
        return None
    p, pick = inner.parents[0], inner if step.op is log else step
    if (
        pick.op.kind not in (Kind.VIEW, Kind.COPY)
        or p.op is not softmax_op
        or len(inner.users) > 1
        or inner in kept
    ):
        return None
    places = np.ravel(pick.op.forward(np.arange(p.value.size).reshape(p.shape), **pick.params))
    if not np.array_equal(places // p.shape[-1], np.arange(p.value.size // p.shape[-1])):
        return None
    np.put(one_hot := np.zeros_like(p.value), places, 1)
    terms, keepdims = applied(multiply, one_hot, applied(log, p)), len(step.shape) == len(p.shape)
    picked = applied(summed, terms, axis=-1, keepdims=keepdims)
    return picked if picked.shape == step.shape else None


def _activation(step: Step, kept: Container[Step], everywhere: bool) -> Step | None:
    """Recognise a sigmoid, softmax or relu that was written out, by trying it on other numbers."""
    if step.op not in (divide, reciprocal, power, maximum) or not (
        step.shape or step.name or everywhere
    ):
        return None
    forms: list[tuple[Any, dict[str, int]]] = [(sigmoid, {})]
    if step.shape:
        forms += [(relu, {}), *((softmax_op, {"axis": k}) for k in range(len(step.shape)))]
        forms += [(softmax_op, {"axis": None})]  # type: ignore[dict-item]
    for z, recipe in reversed(list(_recipes(step, kept))):
        if any(x.op in (exp, maximum) for x in recipe):
            values = {z: np.random.default_rng(0).normal(0, 4, z.shape) + 0.7}
            for x in reversed(recipe):
                values[x] = x.op.forward(*map(values.get, x.parents, x.args), **x.params)
            for op, params in forms:
                tried = (values[step], values[z], 1e-13), (step.value, z.value, 1e-5)
                if all(np.allclose(a, op.forward(x, **params), rtol, 0) for a, x, rtol in tried):
                    return applied(op, z, **params)
    return None


def _recipes(top: Step, kept: Container[Step]) -> Iterator[tuple[Step, list[Step]]]:
    """Yield each value that `top` is a short function of, and the steps between, newest first."""
    recipe, inputs = list[Step](), [top]
    while len(recipe) < _LONGEST_RECIPE:
        step = next((x for x in inputs if x is top or set(x.users) <= set(recipe)), None)
        if step is None or step.op not in _INGREDIENTS:
            return
        if step is not top and (step in kept or (step.name and not top.shape)):
            return
        if any(not x.tracked and (x.name or x.shape or x.parents) for x in step.parents):
            return
        recipe.append(step)
        inputs = [x for x in dict.fromkeys([*inputs, *step.parents]) if x.tracked and x is not step]
        if len(inputs) == 1 and inputs[0].shape == top.shape:
            yield inputs[0], recipe[:]
