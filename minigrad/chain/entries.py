"""The chain rule of one entry of an array: its graph, computed again number by number."""

from typing import Any

import numpy as np

from minigrad.chain.factoring import MOST_LINKS
from minigrad.chain.layers import ENTRYWISE, parts
from minigrad.chain.names import Label
from minigrad.chain.notation import Text
from minigrad.chain.steps import Step
from minigrad.chain.subject import Subject
from minigrad.chain.terms import TRANSPOSED, Term, addends, dots, infix, number, series, split
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.engine.recording import Recording
from minigrad.engine.tensor import Tensor
from minigrad.rules.joining import concatenated, stacked
from minigrad.rules.products import matmul
from minigrad.rules.reductions import averaged, summed

MOST_OPS = 20_000


class Entries:
    """`scalars` is the subject in numbers, or None if not even its first layer can be had so.

    It reaches the output if that is short. Otherwise it `ends` at a layer, and takes the δ there
    as given. `used` are the names of the arrays whose entries it mentions.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject, self._cells = subject, dict[Step, Any]()
        self._ops, self.used = 0, list[Term]()
        self.ends: Step | None = None
        self.scalars: Subject | None = None
        if subject.steps[0].value.size > MOST_OPS or not subject.is_real:
            return
        with Recording(True), np.errstate(all="ignore"):
            wrt = self._constants(subject.steps[0])[subject.entry]
            wrt.requires_grad = True
            self.ends = self._unroll()
            self.scalars = Subject(self._output(self.ends), wrt, None) if self.ends else None

    def _unroll(self) -> Step | None:
        """Go as far as is readable, and return the last layer that every path goes through."""
        start, *steps = self._subject.steps
        cuts = {part[-1] for _, part in parts(steps, start)}
        deltas, end, named = self._subject.names.deltas, None, 0
        for step in steps:
            if (cells := self._computed(step)) is None:
                break
            reached = sum(cell.requires_grad for cell in cells.flat)
            if (named := named + self._is_named(step) * reached) > MOST_LINKS:
                break
            is_end = step is steps[-1] or (step in deltas and named <= MOST_LINKS // 2)
            if is_end and reached and step in cuts:
                end = step
        return end

    def _output(self, end: Step) -> Tensor:
        subject, cells = self._subject, self._cells[end]
        if end is subject.root:
            return cells.item()  # type: ignore[no-any-return]
        deltas = self._named(subject.grads[end], subject.names.deltas[end])
        pairs = [
            pair for pair in zip(cells.flat, deltas.flat, strict=True) if pair[0].requires_grad
        ]
        rest = Primitive(
            lambda *_: subject.root.value.flat[0],
            each=lambda i, g, out, args, params: g * args[len(pairs) + i],
            name="rest",
        )
        out: Tensor = rest(*(z for z, _ in pairs), *(delta for _, delta in pairs))
        return out.named(Text()(subject.names.of(subject.root)))

    def _is_named(self, step: Step) -> bool:
        return (
            bool(step.name) or step in self._subject.names.of_layers or step is self._subject.root
        )

    def _operand(self, step: Step) -> Any:
        if step in self._cells:
            return self._cells[step]
        if not step.shape and step not in self._subject.names.symbolic:
            return step.value
        is_short = step.parents and not any(x.parents for x in step.parents)
        cells = self._computed(step) if is_short and not self._is_named(step) else None
        return self._constants(step) if cells is None else cells

    def _constants(self, step: Step) -> Any:
        self.used.append(name := self._subject.names.of(step))
        self._cells[step] = self._named(step.value, name)
        return self._cells[step]

    def _computed(self, step: Step) -> Any:
        op, params = step.op, step.params
        terms = np.shape(step.args[0])[-1] if op is matmul else 1
        self._ops += sum(map(np.size, step.args)) + step.value.size * terms
        is_entrywise = op.kind in ENTRYWISE and not any(map(np.ndim, params.values()))
        is_linear = op.kind is Kind.VIEW or op in (concatenated, stacked, matmul, summed, averaged)
        if self._ops > MOST_OPS or not (is_entrywise or is_linear):
            return None
        args = list(map(self._operand, step.parents))
        if is_entrywise:
            result = np.frompyfunc(lambda *xs: op(*xs, **params), len(args), 1)(*args)
        elif op is averaged:
            result = summed.forward(*args, **params) / (np.size(args[0]) // step.value.size)
        else:
            result = op.forward(*args, **params)
        cells = self._cells[step] = np.empty(step.shape, object)
        name = self._subject.names.of(step) if self._is_named(step) else None
        self.used += [name] if name else []
        for index in np.ndindex(step.shape):
            cell = result[index] if type(result) is np.ndarray else result
            cell = cells[index] = cell if isinstance(cell, Tensor) else Tensor(cell)
            if name:
                cells[index] = (+cell if cell.name else cell).named(entry_name(name, index))
        return cells

    def _named(self, values: Any, name: Term) -> Any:
        cells = np.empty(np.shape(values), object)
        for index, value in np.ndenumerate(values):
            cells[index] = Tensor(value, name=entry_name(name, index))
        return cells


def entry_name(name: Term, index: tuple[int, ...]) -> str:
    return Text()(name) + f"[{','.join(map(str, index))}]" * bool(index)


def entry_of(subject: Subject, formula: Term, index: tuple[int, ...]) -> list[Term]:
    """Write one entry of a formula. That of products is a sum: in names, and then in numbers."""
    if formula.shape != subject.steps[0].shape:
        return []
    found = [_products(subject, x, index) for x in addends(formula) if x.shape == formula.shape]
    if len(found) < len(addends(formula)) or not all(found):
        return [Term("index", ",".join(map(str, index)), (formula,), ())]
    pairs = [pair for products in found for pair in products]
    forms = ([infix(sign, a[k], b[k]) for a, b in pairs] for k, sign in enumerate("·×"))
    return [series(*x if len(x) <= 5 else (*x[:2], dots(), *x[-2:])) for x in forms]


def _products(subject: Subject, term: Term, index: tuple[int, ...]) -> list[tuple[Any, Any]]:
    """List the pairs of factors that add up to one entry of A·B, or of a number times W."""
    if term.kind == "matmul" and len(index) == 2:
        row, column = (_line(subject, term.parts[k], k, index[k]) for k in (0, 1))
        return list(zip(row, column, strict=False))
    coefficient, factors = split(term)
    if factors != (subject.names.of(weight := subject.steps[0]),):
        return []
    return [((number(coefficient),) * 2, _entry(factors[0], weight.value, index))]


def _line(subject: Subject, factor: Term, axis: int, at: int) -> list[tuple[Term, Term]]:
    """List the names and numbers in a row (axis 0) or column of a factor, if that is a name."""
    if factor.kind == "power" and factor.parts[1] == TRANSPOSED:
        factor, axis = factor.parts[0], 1 - axis
    if factor.kind != "name":
        return []
    deltas = (subject.grads[x] for x, name in subject.names.deltas.items() if name == factor)
    value = factor.value.step.value if factor.value.step else next(deltas)
    places: list[tuple[int, ...]] = [(at,)]
    if value.ndim == 2:
        places = [(k, at) if axis else (at, k) for k in range(value.shape[1 - axis])]
    return [_entry(factor, value, index) for index in places]


def _entry(array: Term, value: Any, index: tuple[int, ...]) -> tuple[Term, Term]:
    return Term("name", Label(entry_name(array, index))), number(value[index])
