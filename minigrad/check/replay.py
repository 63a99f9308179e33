"""Back-propagation through a student's network, with slips put in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.chain.steps import Copy, Step, Variables, applied, in_order
from minigrad.chain.textbook import SPELLED_OUT, restated
from minigrad.check.forward import Forward, Unrecorded
from minigrad.check.places import Places
from minigrad.check.slips import KINDS, UPDATED, Catalogue, Change, pull
from minigrad.engine.graph import Node
from minigrad.engine.walks import history
from minigrad.rules.activations import relu
from minigrad.rules.arithmetic import add, multiply, negative, subtract
from minigrad.rules.elementary import exp
from minigrad.rules.products import matmul
from minigrad.rules.shapes import unbroadcast

# Where a slip is made. Of those that hold the same steps, the first is the best description.
_LINE, _LAYER, _OTHER, _TURN, _STEP = range(5)
_MOST_TURNS = 12  # of a loop, for a slip to be tried in each one alone


@dataclass(eq=False)
class Candidate:
    """One slip, made at one step or at several. `key` finds it again at another point."""

    changes: Sequence[Change]
    line: int | None
    key: Any
    scope: int

    @property
    def kind(self) -> str:
        return self.changes[0].kind


class Replay:
    """`right` is what the graph gives for the nodes of `claims`, as one vector."""

    def __init__(self, forward: Forward, claims: Mapping[Any, Any], inputs: Mapping[Any, str]):
        self._claims, self._steps, self.work = claims, _textbook_steps(forward.root, claims), 0
        if any(np.iscomplexobj(step.value) for step in self._steps):
            raise Unrecorded(
                "the known slips are those of real numbers, and a value here is complex"
            )
        self.places = Places(self._steps, forward, inputs)
        by_node = {step.node: step for step in self._steps}
        self.spans: dict[Step, slice] = {}
        start = 0
        for node in claims:
            step = by_node.get(node) or Step(node.value)
            self.spans[step] = slice(start, start := start + node.value.size)
        reached, self._edges = {*self.spans}, dict[Step, list[int]]()
        for step in self._steps:
            if step.tracked and (ways := [i for i, x in enumerate(step.parents) if x in reached]):
                self._edges[step] = ways
                reached.add(step)
        self.grads = {self._steps[-1]: np.ones_like(forward.root.value)}
        self._shares: dict[tuple[Step, int], Any] = {}
        for step in reversed(self._steps):
            for i, x in enumerate(step.parents):
                if x.tracked:
                    self._shares[step, i] = _fitted(pull(step, i, self.grads[step]), x)
                    self.grads[x] = self.grads.get(x, 0) + self._shares[step, i]
        self.right = np.concatenate([self.grads.get(x, 0 * x.value) for x in self.spans], None)

    def __call__(self, slips: Sequence[Candidate], rate: float) -> Any:
        """Return the numbers that `slips` give. Only the errors that they make are propagated."""
        rules = defaultdict[tuple[Step, int], list[Change]](list)
        for slip in slips:
            for change in slip.changes:
                rules[change.step, change.i].append(change)
        changed, errors = {step for step, _ in rules}, dict[Step, Any]()
        self.work += 15 + len(self._edges) // 20 + self.right.size // 100
        for step in reversed(self._edges):
            for i in self._edges[step] if step in errors or step in changed else ():
                x = step.parents[i]
                if (step, i) in rules:
                    g = self.grads[step] + errors.get(step, 0)
                    error = _fitted(_share(rules[step, i], g, rate), x) - self._shares[step, i]
                elif step in errors:
                    error = _fitted(pull(step, i, errors[step]), x)
                else:
                    continue
                errors[x] = errors[x] + error if x in errors else error
                self.work += 3 + (x.value.size + step.value.size) // 200 if x.shape else 1
        numbers = self.right.copy()
        for step in self.spans.keys() & errors.keys():
            numbers[self.spans[step]] += errors[step].ravel()
        return numbers

    def candidates(self) -> list[Candidate]:
        """List each slip at one step, along a line or layer, and everywhere; likeliest first."""
        edges = [(step, i) for step, ways in self._edges.items() for i in ways]
        places, order = self.places, {step: k for k, step in enumerate(self._steps)}
        last = max(places.layers.values(), default=0)
        groups = defaultdict[Any, list[Change]](list)
        updates = {step: self._claims.get(step.node, grad) for step, grad in self.grads.items()}
        for change in Catalogue(edges, places.name, updates) if edges else ():
            step, layer = change.step, places.layers.get(change.step)
            lines = {(frame.f_code, line): None for frame, line in places.calls[step][::-1]}
            own = next(iter(lines), None)
            scopes: list[Any] = [(_LINE, line, None) for line in lines]
            scopes += [(_LAYER, line, layer) for line in lines]
            others = "all", layer, "last" if layer == last else "hidden", step.op
            scopes += [(_OTHER, None, other) for other in others]
            scopes += [(_TURN, own, turn) for turn in places.turns(step)]
            for scope in [*scopes, (_STEP, own, step)]:
                groups[(*scope, change.kind, change.form)].append(change)
        found: dict[Any, Candidate] = {}
        for (scope, line, _, *slip), changes in sorted(groups.items(), key=lambda x: x[0][0]):
            if scope == _STEP and len(groups.get((_LINE, line, None, *slip), ())) > _MOST_TURNS:
                continue
            key = *slip, *((order[change.step], change.i) for change in changes)
            number = line[1] if line else places.line(changes[0].step)
            found.setdefault(key, Candidate(changes, number, key, scope))

        def rank(slip: Candidate) -> Any:
            first, lines = slip.changes[0], {places.line(x.step) for x in slip.changes}
            is_odd = first.is_unlikely or (slip.scope >= _TURN and first.factor is not None)
            return is_odd, KINDS.index(slip.kind), len(lines), -order[first.step]

        return sorted(found.values(), key=rank)


def _fitted(share: Any, step: Step) -> Any:
    """Give a share the shape of the input that it goes to."""
    if share.shape == step.shape:
        return share
    whole = np.broadcast_to(share, np.broadcast_shapes(share.shape, step.shape))
    return unbroadcast(whole, step.shape)


def _share(changes: Sequence[Change], g: Any, rate: float) -> Any:
    """Apply the changes of one edge. Two go together only if one of them just scales the share."""
    change, *others = sorted(changes, key=lambda x: x.factor is not None)
    share = change.rule(g, rate) if change.kind == UPDATED else change.rule(g)
    for other in others:
        share = share * (other.factor or np.nan)
    return share


def _respell(step: Step) -> None:
    """Uncover the activation in two spellings that hide it."""
    if step.op is exp and any(user.op is add for user in step.users):
        (z,) = step.parents
        if z.op in (multiply, matmul, add, subtract):  # `-w * x` is `(-w) * x`, with no net input
            step.become(applied(exp, applied(negative, applied(negative, z))))
    elif step.parents and step.op.name == "setitem" and not step.parents[1].tracked:
        z = step.parents[0]
        if z.value.all() and np.array_equal(step.value, np.maximum(z.value, 0)):  # `z[z < 0] = 0`
            step.become(applied(relu, z))


def _textbook_steps(root: Node, asked: Mapping[Node, Any]) -> list[Step]:
    for node in history(root):
        if hasattr(node, "reading") and node.reading.primitive not in SPELLED_OUT:
            del node.reading  # it has no rule
        if node in asked and node.parents:
            node.name = node.name or ""  # keeps its step even if it only copies
    steps = Copy(root, Variables(None)).steps
    for step in steps:
        _respell(step)
    kept = [step for step in steps if step.node in asked]
    return restated(in_order(steps), None, *kept, everywhere=True)
