"""Formulas as small trees, tidied as they are built: no 1·x, no x + 0, no ½·2."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import dropwhile
from typing import Any

import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Term:
    """One of these kinds, with what `value` and `parts` then hold.

    number   the number                 sum      the terms
    name     a `Label`                  product  a coefficient; the factors, entry by entry
    words    text to print as it is     power    the base and the exponent
    dots     something left out         call     the function's name; its arguments
    matmul   the two factors            total    the axes; the array
    partial  what is differentiated, and with respect to what
    index    the subscript's text; the array
    write    the place and an arrow; the array, and what is written there
    infix    a sign; the operands, which are left as they are
    matrix   the rows of numbers; a vector is a column
    """

    kind: str
    value: Any = None
    parts: tuple["Term", ...] = ()
    own_shape: Shape | None = field(default=None, compare=False)

    @cached_property
    def shape(self) -> Shape:
        """The shape that a reader would get, who broadcasts as NumPy does."""
        if self.own_shape is not None:
            return self.own_shape
        shapes = [part.shape for part in self.parts if part.shape]
        return np.broadcast_shapes(*shapes) if shapes else ()

    def walk(self) -> Iterator["Term"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)

    def steps(self) -> list[Any]:
        """List the steps whose values the formula names."""
        if self.kind in ("name", "partial"):
            return [self.value.step] if self.value and self.value.step else []
        return [step for part in self.parts for step in part.steps()]

    def contains(self, kind: str) -> bool:
        return any(term.kind == kind for term in self.walk())


def number(value: Any) -> Term:
    if isinstance(value, complex | np.complexfloating):
        return plus(number(value.real), times(number(value.imag), words("i")))
    return Term("number", float(value))


ZERO, ONE = number(0), number(1)


def words(text: str) -> Term:
    return Term("words", text)


TRANSPOSED = words("T")


def dots() -> Term:
    return Term("dots", object())  # unlike any other, so that … − … does not cancel


def call(function: str, *args: Term, shape: Shape | None = None) -> Term:
    """Without a `shape`, the function works entry by entry."""
    return Term("call", function, args, shape)


def partial(of: Term, by: Term) -> Term:
    return Term("partial", None, (of, by), by.shape)


def infix(sign: str, *operands: Term) -> Term:
    parts = [
        p for x in operands for p in (x.parts if (x.kind, x.value) == ("infix", sign) else [x])
    ]
    return parts[0] if len(parts) == 1 else Term("infix", sign, tuple(parts))


def series(*terms: Term) -> Term:
    """Return a sum that keeps every term in its place."""
    return terms[0] if len(terms) == 1 else Term("sum", None, terms)


def addends(term: Term) -> tuple[Term, ...]:
    return term.parts if term.kind == "sum" else (term,)


def plus(*terms: Term) -> Term:
    coefficients: dict[tuple[Term, ...], float] = {}
    for term in terms:
        for coefficient, factors in map(split, addends(term)):
            coefficients[factors] = coefficients.get(factors, 0) + coefficient
    kept = [_product(c, factors) for factors, c in coefficients.items() if c]
    return series(*kept) if kept else ZERO


def times(*terms: Term, cancels: bool = False) -> Term:
    """Unless it `cancels`, x/x stays: where x is 0 it is not 1."""
    coefficient, exponents = 1.0, dict[tuple[Term, bool], float]()
    for term in terms:
        c, factors = split(term)
        coefficient *= c
        for base, n in map(base_and_exponent, factors):
            key = base, cancels or n > 0
            exponents[key] = exponents.get(key, 0) + n
    powers = [power(base, number(n)) for (base, _), n in exponents.items() if n]
    return _product(coefficient, tuple(sorted(powers, key=lambda factor: bool(factor.shape))))


def power(base: Term, exponent: Term) -> Term:
    if exponent in (ZERO, ONE):
        return base if exponent == ONE else ONE
    if base.kind == exponent.kind == "number":
        return number(np.float64(base.value) ** exponent.value)
    return Term("power", None, (base, exponent))


def over(top: Term, bottom: Term, cancels: bool = False) -> Term:
    coefficient, factors = split(bottom)
    inverses = (power(base, number(-n)) for base, n in map(base_and_exponent, factors))
    return times(top, number(1 / np.float64(coefficient)), *inverses, cancels=cancels)


def minus(term: Term) -> Term:
    return times(number(-1), term)


def matmul(a: Term, b: Term, shape: Shape) -> Term:
    return Term("matmul", None, (a, b), shape) if a.shape and b.shape else times(a, b)


def transposed(term: Term) -> Term:
    """Swap the last two axes. A vector counts as a column, and so becomes a row."""
    if not term.shape:
        return term
    if term.kind == "power" and term.parts[1] == TRANSPOSED:
        return term.parts[0]
    *stack, rows, columns = term.shape if term.shape[1:] else (*term.shape, 1)
    shape, arrays = (*stack, columns, rows), [part for part in term.parts if part.shape]
    if term.kind == "matmul" and term.parts[1].shape[1:] and term.shape[1:]:
        return matmul(transposed(term.parts[1]), transposed(term.parts[0]), shape)
    if term.kind == "product" and len(arrays) == 1 and term.shape[1:]:
        return times(number(term.value), *map(transposed, term.parts))
    return Term("power", None, (term, TRANSPOSED), shape)


def total(term: Term, axes: Shape) -> Term:
    """Return the sum along `axes`. Leading ones go, and the others stay with the length 1."""
    kept = dropwhile(axes.__contains__, range(len(term.shape)))
    shape = tuple(1 if axis in axes else term.shape[axis] for axis in kept)
    return Term("total", axes if shape else None, (term,), shape) if axes else term


def split(term: Term) -> tuple[float, tuple[Term, ...]]:
    """Return a term's coefficient and its other factors."""
    return (term.value, term.parts) if term.kind in ("number", "product") else (1.0, (term,))


def base_and_exponent(term: Term) -> tuple[Term, float]:
    if term.kind == "power" and term.parts[1].kind == "number":
        return term.parts[0], term.parts[1].value
    return term, 1.0


def _product(coefficient: float, factors: tuple[Term, ...]) -> Term:
    if not coefficient or not factors:
        return number(coefficient)
    is_bare = coefficient == 1 and len(factors) == 1
    return factors[0] if is_bare else Term("product", coefficient, factors)
