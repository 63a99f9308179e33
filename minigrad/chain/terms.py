"""Formulas as small trees, tidied as they are built: no 1·x, no x + 0, no ½·2."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Term:
    """One of these kinds, with what `value` and `parts` then hold.

    number   the number                 sum      the terms
    name     a `Label`                  product  a coefficient; the factors
    words    text to print as it is     power    the base and the exponent
    dots     something left out         call     the function's name; its arguments
    partial  what is differentiated, and with respect to what
    index    the subscript's text; the array
    infix    a sign; the operands, which are left as they are
    """

    kind: str
    value: Any = None
    parts: tuple["Term", ...] = ()

    def walk(self) -> Iterator["Term"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)

    def contains(self, kind: str) -> bool:
        return any(term.kind == kind for term in self.walk())


def number(value: Any) -> Term:
    return Term("number", float(value))


ZERO, ONE = number(0), number(1)


def words(text: str) -> Term:
    return Term("words", text)


def dots() -> Term:
    return Term("dots", object())  # unlike any other, so that … − … does not cancel


def call(function: str, *args: Term) -> Term:
    return Term("call", function, args)


def partial(of: Term, by: Term) -> Term:
    return Term("partial", None, (of, by))


def infix(sign: str, *operands: Term) -> Term:
    parts = [
        p for x in operands for p in (x.parts if (x.kind, x.value) == ("infix", sign) else [x])
    ]
    return parts[0] if len(parts) == 1 else Term("infix", sign, tuple(parts))


def series(*terms: Term) -> Term:
    """Return a sum that keeps every term in its place."""
    return terms[0] if len(terms) == 1 else Term("sum", None, terms)


def plus(*terms: Term) -> Term:
    coefficients: dict[tuple[Term, ...], float] = {}
    for term in terms:
        for addend in term.parts if term.kind == "sum" else [term]:
            coefficient, factors = split(addend)
            coefficients[factors] = coefficients.get(factors, 0) + coefficient
    kept = [_product(c, factors) for factors, c in coefficients.items() if c]
    return series(*kept) if kept else ZERO


def times(*terms: Term) -> Term:
    # x/x stays: where x is 0 it is not 1.
    coefficient, exponents = 1.0, dict[tuple[Term, bool], float]()
    for term in terms:
        c, factors = split(term)
        coefficient *= c
        for base, n in map(base_and_exponent, factors):
            exponents[base, n > 0] = exponents.get((base, n > 0), 0) + n
    return _product(coefficient, tuple(power(b, number(n)) for (b, _), n in exponents.items()))


def power(base: Term, exponent: Term) -> Term:
    if exponent in (ZERO, ONE):
        return base if exponent == ONE else ONE
    if base.kind == exponent.kind == "number":
        return number(np.float64(base.value) ** exponent.value)
    return Term("power", None, (base, exponent))


def over(top: Term, bottom: Term) -> Term:
    coefficient, factors = split(bottom)
    inverses = (power(base, number(-n)) for base, n in map(base_and_exponent, factors))
    return times(top, number(1 / np.float64(coefficient)), *inverses)


def minus(term: Term) -> Term:
    return times(number(-1), term)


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
