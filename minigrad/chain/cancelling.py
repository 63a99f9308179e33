"""Why sigmoid or softmax with cross-entropy gives p − y: the slope of p cancels the logarithm's."""

from itertools import product

import numpy as np

from minigrad.chain.steps import Step
from minigrad.chain.terms import ONE, Term, minus, number, over, plus, split, times
from minigrad.rules.activations import sigmoid, softmax_op

_MOST_TERMS = 16


def through(step: Step, p: Term, g: Term) -> Term | None:
    """Return the gradient at the input of `step`, if that is a multiple of p − y.

    `p` is the name of `step`, and `g` the gradient at it.
    """
    if step.op not in (sigmoid, softmax_op) or p not in g.walk() or not (terms := _expanded(g, p)):
        return None
    # With g = A/p + B/(1−p), a sigmoid gives (B − A)·p + A.
    found = (
        [times(term, factor, cancels=True) for term in terms] for factor in (p, plus(ONE, minus(p)))
    )
    yes, no = ([x for x in products if p not in x.walk()] for products in found)
    if len(yes) + len(no) != len(terms):
        return None
    a = plus(*yes)
    if step.op is sigmoid:
        factor = plus(*(x for term in no for x in _expanded(term)), *map(minus, yes))
    elif not no and (target := _distribution(a, step)):
        factor = over(minus(a), target, cancels=True)
    else:
        return None
    if "sum" in (a.kind, factor.kind) or factor == number(0):
        return None
    y = over(minus(a), factor, cancels=True)
    return times(factor, plus(p, minus(y))) if y.kind in ("name", "number", "index") else None


def _expanded(term: Term, inside: Term | None = None) -> list[Term]:
    """Multiply out the sums, or with `inside` only those that hold it. Give up on too many."""
    if term.kind == "sum":
        found = [_expanded(part, inside) for part in term.parts]
        return [x for terms in found for x in terms] if all(found) else []
    coefficient, factors = split(term)
    choices = [
        _expanded(x, inside) if x.kind == "sum" and (not inside or inside in x.walk()) else [x]
        for x in factors
    ]
    if np.prod([len(choice) for choice in choices]) > _MOST_TERMS:
        return []
    return [times(number(coefficient), *chosen) for chosen in product(*choices)]


def _distribution(term: Term, softmax: Step) -> Term | None:
    """Return the one factor that varies among the classes, if its entries add up to 1."""
    axis, ndim = softmax.params["axis"], len(softmax.shape)
    axes = range(ndim) if axis is None else np.atleast_1d(axis) % ndim
    factors = split(term)[1]
    varying = [x for x in factors if any(((1,) * ndim + x.shape)[k - ndim] != 1 for k in axes)]
    if len(varying) != 1 or varying[0].kind != "name" or varying[0].shape != softmax.shape:
        return None
    step = varying[0].value.step
    rounding = 16 * np.finfo(softmax.value.dtype).eps
    return varying[0] if step and np.allclose(step.value.sum(axis), 1, rounding, 0) else None
