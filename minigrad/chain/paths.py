"""A graph as a teacher would show it: the values worth naming, and the derivatives between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.chain.cancelling import through
from minigrad.chain.layers import ACTIVATIONS, PRODUCTS, flattening
from minigrad.chain.names import Speller
from minigrad.chain.stations import LONGEST_FACTOR, Slope, Station, merge
from minigrad.chain.steps import Step
from minigrad.chain.subject import Subject
from minigrad.chain.symbols import fits, share_formula
from minigrad.chain.terms import ONE, Term, call, partial, words
from minigrad.core.kinds import Kind
from minigrad.rules.activations import sigmoid
from minigrad.rules.aliasing import assigned
from minigrad.rules.elementary import log
from minigrad.rules.shapes import reshaped

MOST_STEPS = 5000  # of a larger graph, only both ends are written out
_END = 30  # steps at each of those ends


class Paths:
    """The `stations` of a subject, oldest first. Unnamed steps are merged if `merges`.

    In a picture, each value that a formula names needs a box. A derivation can do with fewer.
    """

    @np.errstate(all="ignore")
    def __init__(self, subject: Subject, is_picture: bool, merges: bool = True) -> None:
        self.subject, self.names = subject, subject.names
        self.gap: Station | None = None
        self.out, self.remarks = self.names.of(subject.root), subject.notes[:]
        steps = subject.steps
        hidden = steps[_END:-_END] if len(steps) > MOST_STEPS else []
        shown = [*steps[:_END], *steps[-_END:]] if hidden else steps
        kept = {step for step in shown if not merges or self._is_landmark(step)}
        self._terms: dict[Step, tuple[Term, list[Term]]] = {}  # of its value, and of its inputs
        self._stations: dict[Any, Station] = {}
        mentioned = set(kept)
        self._link(shown, hidden, mentioned)

        linked = [
            self._stations[step] for step in shown if step not in (subject.root, subject.start)
        ]
        if subject.is_scalar:
            removed = merge([s for s in linked if s.step not in mentioned])
            removed |= {
                s for s in linked if s not in removed and not is_picture and self._cancel(s)
            }
        else:
            outputs = {x for x in kept if x.op in ACTIVATIONS} - self.names.net_inputs
            kept = mentioned if is_picture else kept - outputs
            removed = {s for s in reversed(linked) if self._pass_on(s, s.step not in kept)}
        self.stations = [s for s in dict.fromkeys(self._stations.values()) if s not in removed]
        place = {station: i for i, station in enumerate(self.stations)}
        for station in self.stations:
            station.outputs = dict(sorted(station.outputs.items(), key=lambda x: place[x[0]]))

        labelled = {s.step for s in self.stations if s.step} | {*hidden}
        self.speller = Speller(self.names, set(shown), labelled | mentioned)
        for step in shown:
            if step.parents and step is not subject.start:
                self._stations[step].definition = self.definition_of(step)
        if subject.is_scalar:
            self._check_numbers()

    def gradient_of(self, station: Station) -> Term:
        return self.names.deltas.get(station.step) or partial(self.out, station.name)  # type: ignore[arg-type]

    def definition_of(self, step: Step) -> Term:
        """A formula says nothing of layout, but "u2 = u1" would say nothing at all."""
        term = self.speller.definition(step)
        is_laid_out = step.op is reshaped and term.kind == "name" and term.shape != step.shape
        return call("reshape", term, words(str(step.shape))) if is_laid_out else term

    def elide(self, most: int) -> None:
        """Replace the middle stations by one, if there are more than `most`."""
        stations, end = self.stations, (most - 1) // 2
        if len(stations) > most:
            at = stations.index(self.gap) if self.gap else len(stations) // 2
            first, last = min(end, at), max(len(stations) - end, at + 1)
            gap = Station(words("…"), is_finite=all(s.is_finite for s in stations[first:last]))
            for station in stations[first:last]:
                links = [(source, gap, None) for source in station.inputs]
                station.replace_by(links + [(gap, user, None) for user in station.outputs])
            stations[first:last], self.gap = [gap], gap

    def notes(self) -> list[str]:
        elided = f"the middle of these {len(self.subject.steps):,} nodes is left out"
        return [
            f"Note: {note}." for note in dict.fromkeys(self.remarks + [elided] * bool(self.gap))
        ]

    def _is_landmark(self, step: Step) -> bool:
        if step.name or not step.parents or step in (self.subject.root, self.subject.start):
            return True
        if step.shape:
            is_written = step in self.names.overwritten or step.op is assigned
            is_flattened = "flatten" in map(flattening, step.users)
            return is_written or is_flattened or step in self.names.of_layers
        return any(x.op is sigmoid and log in (y.op for y in x.users) for x in (step, *step.users))

    def _link(self, shown: Sequence[Step], hidden: Sequence[Step], mentioned: set[Step]) -> None:
        """Make a station of each step and constant. Add to `mentioned` what a formula names."""
        subject, stations = self.subject, self._stations
        speller = Speller(self.names, set(shown), mentioned)
        for position, step in enumerate(shown):
            if hidden and position == _END:
                self.gap = gap = Station(words("…"), is_finite=subject.are_finite(hidden))
                for parent in dict.fromkeys(parent for inner in hidden for parent in inner.parents):
                    stations.get(parent, gap).feed(gap, None)
                stations.update(dict.fromkeys(hidden, gap))
                mentioned.update(hidden)
            station = Station(self.names.of(step), step, step.value, subject.grads.get(step))
            station.is_finite = subject.are_finite([step])
            if step.parents and step is not subject.start:
                _, args = self._terms[step] = speller.mention(step), speller.inputs(step)
                is_end = subject.is_scalar or (step is subject.root and step.value.size == 1)
                for source, slope in self._slopes(
                    step, ONE if is_end else self.gradient_of(station)
                ):
                    mentioned.update(slope.formula.steps())
                    source.feed(station, slope)
                for constant in (x for arg in args if not subject.start for x in arg.steps()):
                    if not constant.tracked:
                        box = Station(self.names.of(constant), None, constant.value)
                        box.is_finite = subject.are_finite([constant])
                        stations.setdefault(box.name, box).feed(station, None)
            stations[step] = station

    def _slopes(self, step: Step, g: Term) -> list[tuple[Station, Slope]]:
        """Return what each input gets of `g`, or nothing if `g` needs a line of its own first."""
        (out, args), found = self._terms[step], []
        for i, parent in enumerate(step.parents):
            if parent not in self._stations:
                continue
            if not (formula := through(step, out, g) or share_formula(step, i, g, out, args)):
                return []
            if len(parent.users) > 1 and not fits(formula, parent.shape, True):
                formula = call("reshape", formula, words(str(parent.shape)), shape=parent.shape)
            if np.iscomplexobj(step.value) and np.isrealobj(parent.value):
                formula = call("Re", formula)
            slope = Slope(formula)
            if self.subject.is_scalar:
                value = float(step.op.pull(i, np.float64(1), step.value, step.args, step.params))
                slope = Slope(
                    formula, value, value == 0 and step.op.kind in (Kind.SELECT, Kind.REDUCE)
                )
            found.append((self._stations[parent], slope))
        return found

    def _pass_on(self, station: Station, may_go: bool) -> bool:
        """Write an array's gradient into its inputs' formulas. Tell whether it has then gone."""
        (user, slope), *others = station.outputs.items()
        step = station.step
        if others or not slope or not step or not step.parents:
            return False
        slopes, g = self._slopes(step, slope.formula), slope.formula
        if not may_go:  # its line stays, but a plain number or p − y says more than its name
            is_of_a_layer = step in self.names.deltas or PRODUCTS & {x.op for x in step.parents}
            if (g.kind == "number" and not is_of_a_layer) or through(step, self._terms[step][0], g):
                for source, _ in slopes:
                    source.outputs[station] = None
                for source, slope in slopes:
                    source.feed(station, slope)
            return False
        is_long = any(s.formula.size > max(LONGEST_FACTOR, g.size) for _, s in slopes)
        is_repeated = len(slopes) > 1 and g.size > LONGEST_FACTOR // 4
        if not slopes or (station.grad is not None and (is_long or is_repeated)):
            return False
        constants = [(source, user, None) for source, s in station.inputs.items() if not s]
        station.replace_by([*constants, *((source, user, s) for source, s in slopes)])
        return True

    def _cancel(self, station: Station) -> bool:
        """Take out the sigmoid of a number if its slope cancels that of a cross-entropy."""
        if len(station.inputs) != 1 or len(station.outputs) != 1 or not station.step:
            return False
        [(source, inner)], [(user, outer)] = station.inputs.items(), station.outputs.items()
        if not inner or not outer or source.step is not station.step.parents[0]:
            return False
        if not (formula := through(station.step, station.name, outer.formula)):
            return False
        value = (outer * inner).value
        if not np.isfinite(value) and len(source.outputs) == 1:  # a fused loss does not overflow
            value = source.grad / user.grad
        station.replace_by([(source, user, Slope(formula, value))])
        return True

    def _check_numbers(self) -> None:
        for station in reversed(self.stations):
            if station.step and station.grad is None and self.subject.grads:  # inside a fused op
                station.grad = sum(user.grad * s.value for user, s in station.outputs.items() if s)
        slopes = [slope.value for s in self.stations for slope in s.inputs.values() if slope]
        start = self.subject.start
        if start and np.isfinite(self.subject.grads[start]) and not np.isfinite(slopes).all():
            self.remarks.append("a branch that was not selected counts as 0, whatever it holds")
