"""What to call each value: the user's name, a short formula, its number, or a made-up letter."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import count

from minigrad.chain.layers import ACTIVATIONS, ENTRYWISE, PRODUCTS, flattening, net_inputs
from minigrad.chain.notation import Typeset
from minigrad.chain.steps import Step
from minigrad.chain.symbols import fits, spell
from minigrad.chain.terms import Term, call, dots, number, series
from minigrad.chain.textbook import log_in
from minigrad.engine.readings import caption
from minigrad.rules.aliasing import assigned
from minigrad.rules.arithmetic import add, subtract
from minigrad.rules.elementary import log

_SHORT, _LONG = 6, 26  # parts of a formula that stands in for a name, and of one that defines it
_look = Typeset().name  # w1 and w_1 look the same


@dataclass(eq=False)
class Label:
    """A value's name. Several values of one name are told apart by `copy`: h⁽¹⁾, h⁽²⁾."""

    text: str
    step: Step | None = None
    copy: int = 0

    @property
    def is_given(self) -> bool:
        return not self.step or bool(self.step.name)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Names:
    """Labels every value of a whole graph, so that each view of a part of it uses the same."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.net_inputs = net_inputs(steps)
        self.of_layers = self.net_inputs | {step for step in steps if step.op in ACTIVATIONS}
        in_order = enumerate(filter(self.net_inputs.__contains__, steps), 1)
        self._layers = {step: str(k) * (len(self.net_inputs) > 1) for k, step in in_order}
        self.symbolic: set[Step] = set()  # what depends on a name, and so is no mere number
        for step in steps:
            if step.name or not step.is_known or not self.symbolic.isdisjoint(step.parents):
                self.symbolic.add(step)
        self.is_scalar = is_scalar = not any(step.shape for step in steps)
        has_one_weight = sum(step.is_weight for step in steps) == 1

        def letter(step: Step) -> str:
            if step is steps[-1]:
                return "y" if is_scalar and all(x.name != "y" for x in steps) else "L"
            return "x" if is_scalar and has_one_weight and step.is_weight else self._letter(step)

        labels = [
            Label(printable(step.name or letter(step)), step)
            for step in steps
            if step.tracked or step.shape or step in self.symbolic
        ]
        self.overwritten = {x.parents[0] for x in steps if x.op is assigned}
        _tell_apart(labels, _earlier_versions(labels))
        self._terms = {x.step: Term("name", x, (), x.step.shape) for x in labels if x.step}
        self.deltas = self._deltas([step for step in self._layers if step.shape])

    def of(self, step: Step) -> Term:
        return self._terms[step]

    def _letter(self, step: Step) -> str:
        users = {user.op for user in step.users}
        if step.is_weight:
            is_bias = step.shape and all(x.op is add or _is_shift(step, x) for x in step.users)
            return "b" if is_bias and len(step.shape) < 4 else "W" if step.shape[1:] else "w"
        if not step.tracked:
            if step.value.dtype == bool:
                return "m"
            if step.parents or not step.shape:
                return "c"
            is_target = users == {subtract} or any(map(log_in, step.users))
            return "y" if is_target else "x" if users & PRODUCTS else "c"
        if step.op in ACTIVATIONS:
            return "p" if log in users else "a" + self._layers.get(step.parents[0], "")
        return "z" + self._layers[step] if step in self.net_inputs else "u"

    def _deltas(self, steps: Sequence[Step]) -> dict[Step, Term]:
        """Call the gradient at z2 δ2."""
        texts = [self.of(step).value.text for step in steps]
        ends = ["".join(re.findall(r"(?<=^z)\w+$|\d+$", text, re.IGNORECASE)) for text in texts]
        if len(set(ends)) < len(ends) or (ends[1:] and not all(ends)):
            ends = [str(k + 1) for k in range(len(ends))]
        taken = {_look(term.value.text) for term in self._terms.values()}
        return {
            step: Term("name", Label(f"δ{end}"), (), step.shape)
            for step, end in zip(steps, ends, strict=True)
            if _look(f"δ{end}") not in taken
        }


def _earlier_versions(labels: Sequence[Label]) -> dict[Label, Label]:
    """Map each unnamed array that was written to, oldest first, to the label of what it became."""
    by_step, found = {label.step: label for label in labels}, dict[Label, Label]()
    for label in reversed(labels):
        if label.step and label.step.op is assigned:
            before = by_step.get(label.step.parents[0])
            if before and not before.is_given and before.step and not before.step.is_weight:
                found[before] = found.get(label, label)
    return dict(reversed(found.items()))


def _tell_apart(labels: Sequence[Label], earlier: dict[Label, Label]) -> None:
    alike: defaultdict[tuple[str, bool], list[Label]] = defaultdict(list)
    for label in labels:
        if label not in earlier:
            alike[_look(label.text), label.is_given].append(label)
    taken = {look for (look, is_given), same in alike.items() if is_given or len(same) == 1}
    copies: defaultdict[str, count[int]] = defaultdict(lambda: count(1))
    for (look, is_given), same in alike.items():
        endings = count(1)
        for label in same:
            if is_given:
                label.copy = next(copies[look]) if len(same) > 1 else 0
            elif len(same) > 1 or (look, True) in alike:
                texts = (f"{label.text}{n}" for n in endings)
                label.text = next(text for text in texts if _look(text) not in taken)
                taken.add(_look(label.text))
    for label, last in earlier.items():
        label.text, label.copy = last.text, next(copies[_look(last.text)])


class Speller:
    """Writes values in terms of those that go by a name. Meet the `varying` steps oldest first."""

    def __init__(self, names: Names, varying: Container[Step], labelled: set[Step]) -> None:
        self.names, self.varying, self.labelled = names, varying, labelled
        self._known: dict[Step, Term] = {}

    def definition(self, step: Step, depth: int = 4) -> Term:
        """Return the formula that `step` was computed by, with … for what is too long."""
        if step not in self._known:
            args = [self._operand(step, parent, depth - 1) for parent in step.parents]
            term = spell(step.op, args, step.args, step.params, step.shape)
            if term.size > _LONG and not self.names.is_scalar:
                args = [self._brief(step, parent) for parent in step.parents]
                term = spell(step.op, args, step.args, step.params, step.shape)
            if term.size > _LONG and term.kind == "sum":
                term = series(term.parts[0], dots(), term.parts[-1])
            if term.size > _LONG:
                term = spell(step.op, [dots() for _ in args], step.args, step.params, step.shape)
            if (name := flattening(step)) and args[0].shape == step.parents[0].shape:
                term = call(name, args[0], shape=step.shape)
            self._known[step] = term
        return self._known[step]

    def mention(self, step: Step) -> Term:
        """Return a brief way to write the value of `step`, a varying one."""
        if not self._has_label(step) and _is_short(term := self.definition(step)):
            is_anonymous = not any(x.kind == "name" and x.value.is_given for x in term.walk())
            if term.shape == step.shape and not (is_anonymous and step.op in ACTIVATIONS):
                return term
        return self.names.of(step)

    def inputs(self, step: Step) -> list[Term]:
        return [self._brief(step, parent) for parent in step.parents]

    def _brief(self, user: Step, step: Step) -> Term:
        return self.mention(step) if step in self.varying else self._operand(user, step, 3)

    def _has_label(self, step: Step) -> bool:
        stands_out = step in self.names.of_layers or step in self.names.overwritten
        return step in self.labelled or bool(step.name or (step.shape and stands_out))

    def _operand(self, user: Step, step: Step, depth: int) -> Term:
        if self._has_label(step):
            return self.names.of(step)
        if not step.shape and step not in self.varying and step not in self.names.symbolic:
            return number(step.value)
        if step.parents and (step in self.varying or depth > 0):
            term = self.definition(step, depth)
            is_single = step in self.varying and (len(step.users) == 1 or not step.shape)
            if (is_single or _is_short(term)) and fits(term, step.shape, user.op.kind in ENTRYWISE):
                return term
        return self.names.of(step)


def _is_short(term: Term) -> bool:
    return term.size <= _SHORT and not term.contains("dots")


def _is_shift(weight: Step, layer: Step) -> bool:
    return layer.op in (caption("conv"), caption("batchnorm")) and layer.parents[2:] == [weight]
