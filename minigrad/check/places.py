"""Where a step is in the student's code, and what the student calls it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.chain.layers import ACTIVATIONS, find_layers
from minigrad.chain.names import printable
from minigrad.chain.steps import Step
from minigrad.check.forward import Forward, Stack
from minigrad.check.report import some
from minigrad.check.slips import UNNAMED, Change
from minigrad.core.kinds import Kind

_INDEX = re.compile(r"\[[\d, ]+\]")


class Places:
    """`calls[step]` are the student's calls that made a step, outermost first."""

    def __init__(self, steps: Sequence[Step], forward: Forward, inputs: Mapping[Any, str]) -> None:
        self._forward, self._inputs = forward, inputs
        self.layers = find_layers([step for step in steps if step.tracked])
        stacks: dict[Step, Stack] = {}
        for step in reversed(steps):  # a part of a fused op is where that op is
            if step.tracked and step.parents:
                stacks[step] = forward.stack(step.node) if step.node else stacks[step.users[0]]
        # A helper such as `sigmoid`, which makes one step and nothing else, is no place.
        made = Counter(frame for stack in stacks.values() for frame, _ in stack)
        self.calls = {
            step: stack[:1] + tuple(call for call in stack[1:] if made[call[0]] > 1)
            for step, stack in stacks.items()
        }

    def line(self, step: Step) -> int | None:
        return calls[-1][1] if (calls := self.calls[step]) else None

    def name(self, step: Step) -> str:
        """Return the student's name for a value, or else a short description."""
        if name := self._given_name(step):
            return name
        if step.tracked and step.op and step.op.kind is Kind.VIEW:
            name, index = self.name(step.parents[0]), np.index_exp[step.params.get("index", ())]
            is_entry = index and all(isinstance(k, int | np.integer) for k in index)
            return name + str([*map(int, index)]) if is_entry and name != UNNAMED else name
        if step.op in ACTIVATIONS and step in self.layers:
            return f"the output of layer {self.layers[step]}"
        return UNNAMED if step.shape or step.tracked else f"{step.value:g}"

    def turns(self, step: Step) -> Sequence[str]:
        return self._forward.turns(step.node) if step.node else ()

    def sentence(self, changes: Sequence[Change], line: int | None) -> str:
        steps = [*dict.fromkeys(change.step for change in changes)]
        ops = {(step.op, self.line(step)) for step in steps}
        alike = [x for x in self.calls if (x.op, self.line(x)) in ops]
        # A loop over the layers gives them one name, so say which, unless it is all of them.
        layers = sorted({self.layers[x] for x in steps if x in self.layers})
        is_partial = len({self.layers[x] for x in alike if x in self.layers}) > len(layers)
        found: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for change in changes:
            text, place = change.text, self._place(change.step, line, layers * is_partial)
            if len(steps) > 1 and not change.step.shape:  # h, for h[0] and h[1]
                text, place = _INDEX.sub("", text), _INDEX.sub("", place)
            found[text][place] = None
        parts = [text.replace("{}", some([*places], 3)) for text, places in found.items()]
        text = " and ".join(parts) if len(parts) < 3 else f"{parts[0]}, and likewise elsewhere"
        if len(steps) > 1 == sum(map(len, found.values())):
            text += self._how_often(steps, alike)
        for thing in "term", "factor":
            text = text.replace(f"the {thing} {UNNAMED}", f"a {thing}")
        return text.replace(UNNAMED, "an unnamed value")

    def _how_often(self, steps: Sequence[Step], alike: Sequence[Step]) -> str:
        """Name the turn of a loop that sets `steps` apart from the others of their line."""
        alike = [x for x in alike if self.layers.get(x) in map(self.layers.get, steps)]
        for turn in self.turns(steps[0]):
            if all(turn in self.turns(x) for x in steps) > all(
                turn in self.turns(x) for x in alike
            ):
                return f", whenever {turn}"
        return ", each time"

    def _given_name(self, step: Step, line: int | None = None) -> str | None:
        """Look in the call at `line` first, and then from the innermost outward."""
        calls = sorted(self.calls.get(step, ())[::-1], key=lambda call: call[1] != line)  # noqa: C415
        known = (self._forward.names[frame].get(step.node) for frame, _ in calls if step.node)
        names = [*next(filter(None, known), dict[str, None]())]
        listed = [name for name in names if name.endswith("]") and not step.shape]
        name = self._inputs.get(step.node) or step.name or next(iter(listed + names), None)
        return name and printable(name)

    def _place(self, step: Step, line: int | None, layers: Sequence[int]) -> str:
        """Name the step, or else the variable that its line assigns."""
        calls, layer, end = self.calls[step], self.layers.get(step), step
        line = line if line in [number for _, number in calls] else self.line(step)
        while not (name := self._given_name(end, line)) and len({*end.users}) == 1:
            user = end.users[0]
            if self.line(user) != self.line(step) or self.layers.get(user) != layer:
                break
            end = user
        if name and layer and layers:
            name += f" in layer{'s' * (len(layers) > 1)} {some([*map(str, layers)])}"
        name = name or (f"layer {layer}" if layer else "the loss")
        return f"{name} (line {line})" if line else name
