"""The slips that can be made at one step of a graph, each as a changed rule."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minigrad.chain.layers import ACTIVATIONS, is_weights
from minigrad.chain.steps import Step
from minigrad.core.kinds import Kind
from minigrad.rules.activations import softmax_op
from minigrad.rules.arithmetic import add, divide, multiply, negative, power, subtract
from minigrad.rules.products import matmul
from minigrad.rules.reductions import averaged, summed

UPDATED = "updated weights"
# Of slips that give the same numbers, the one whose kind comes first is reported.
KINDS = (
    *("sign", "factor", "left out", "at the output", "at the input", "twice"),
    *("term", "branch", "transpose", "batch sum", "target", UPDATED),
)
UNNAMED = "…"
Rule = Callable[..., Any]
_FEW = 8  # entries along an axis, to try one by one
_ARITHMETIC = add, subtract, negative, multiply, divide, power
_SLOPES = {"sigmoid": "σ′", "maximum": "relu′", "where": "the condition"}


@dataclass(eq=False)
class Change:
    """`rule(g)` gives the share of input `i` of `step`. That of updated weights takes a rate too.

    Changes with one `kind` and `form` are the same slip. In `text`, {} stands for the place.
    """

    step: Step
    i: int
    kind: str
    form: Any
    text: str
    rule: Rule
    factor: float | None = None  # if it only scales the share
    is_unlikely: bool = False


def pull(step: Step, i: int, g: Any, out: Any = None, args: Any = None) -> Any:
    """Return the right share of input `i`, or that for other values of `out` and of `args`."""
    return step.op.pull(i, g, step.value if out is None else out, args or step.args, step.params)


class Catalogue:
    """Lists the changes along `edges`. `grads` are what the student would update weights by."""

    def __init__(
        self,
        edges: Sequence[tuple[Step, int]],
        name: Callable[[Step], str],
        grads: Mapping[Step, Any],
    ) -> None:
        self.edges, self.name, self.grads, self.root = edges, name, grads, edges[-1][0]
        self.uses: dict[Step, list[Step]] = {}
        self.loss = {self.root}  # the terms of the loss, and the steps that add and scale them
        for step, i in edges:
            self.uses.setdefault(step.parents[i], []).append(step)
        for step, i in reversed(edges):
            is_linear = step.op in (add, subtract, negative, summed, averaged) or _scale(step, i)
            if step in self.loss and is_linear:
                self.loss.add(step.parents[i])
        self.targets = {step: k for step, _ in edges if (k := _target(step)) is not None}
        self.single_targets = {
            x: x.args[k] for x, k in self.targets.items() if not x.parents[k].shape
        }

    def __iter__(self) -> Iterator[Change]:
        finders = self._local, self._signs, self._scaled, self._dropped, self._product, self._target
        for step, i in self.edges:
            for find in finders:
                for found in find(step, i, partial(pull, step, i)):
                    yield Change(step, i, *found)

    def _local(self, step: Step, i: int, right: Rule) -> Iterator[Any]:
        op, out = step.op, step.value
        slope = _SLOPES.get(op.name, f"{op.name}′")
        if op in ACTIVATIONS or (op.kind in (Kind.MAP, Kind.SELECT) and op not in _ARITHMETIC):
            is_first = step.parents[i] is next(x for x in step.parents if x.tracked)
            form = op in ACTIVATIONS or op
            yield "left out", form, f"leaving out {slope} at {{}}", lambda g: g * is_first
        if op in ACTIVATIONS and op.kind is not Kind.SELECT:  # relu′ is the same at its output
            text = f"taking {slope} at the output in place of the net input, at {{}}"
            again = op.forward(out, **step.params)
            yield "at the output", 0, text, partial(right, out=again, args=[out])
            text = f"putting the net input in place of the output into {slope}, at {{}}"
            yield "at the input", 0, text, partial(right, out=step.args[0])
            yield "twice", 0, f"applying {slope} twice at {{}}", lambda g: right(right(g))
        if op is softmax_op:
            text = "keeping only the diagonal of softmax′ at {}"
            yield "left out", "diagonal", text, lambda g: g * out * (1 - out)
            text = "multiplying by p(1 − p) although softmax′ is already included, at {}"
            yield "twice", "diagonal", text, lambda g: right(g) * out * (1 - out)
        if op is multiply and _scale(step, i) != 1 and not (step in self.loss and _scale(step, i)):
            text = f"leaving out the factor {self.name(step.parents[1 - i])} at {{}}"
            yield "left out", (op, i), text, np.positive
        elif op in (divide, power) and not _scale(step, i):
            text = f"leaving out the slope of the {'power' if op is power else 'quotient'} at {{}}"
            yield "left out", (op, i), text, np.positive

    def _signs(self, step: Step, i: int, right: Rule) -> Iterator[Any]:
        x, has_minus = step.parents[i], step.op in (subtract, negative)
        is_last = is_weights(x) and not is_weights(step)
        is_term = step in self.loss and step.op is add and x.op is not add
        if has_minus or is_last or is_term or step.op in ACTIVATIONS or step is self.root:
            whose = f" for {'the term ' * is_term}{self.name(x)}" if is_last or is_term else ""
            form = "threshold" if has_minus and is_last else (step.op, i)
            text = f"getting the sign wrong{whose} at {{}}"
            yield "sign", form, text, lambda g: -right(g), -1, not has_minus

    def _scaled(self, step: Step, i: int, right: Rule) -> Iterator[Any]:
        def times(n: float, text: str, is_unlikely: bool = False) -> Any:
            return "factor", (step.op, n, is_unlikely), text, lambda g: right(g) * n, n, is_unlikely

        x, scale = step.parents[i], _scale(step, i)
        if step.op is averaged and x.value.size:
            scale = step.value.size / x.value.size
        elif step.op is power and not i and not step.parents[1].shape:
            scale = float(step.args[1])
        elif step.op.name == "square":
            scale = 2
        if scale and (step in self.loss or step.op is not multiply):
            is_fraction = abs(scale) < 1 and round(1 / scale, 9) % 1 == 0
            factor = f"1/{1 / scale:g}" if is_fraction else f"{scale:g}"
            yield times(1 / scale, f"leaving out the factor {factor} at {{}}")
        if step in self.loss and step.op in (summed, averaged):
            for n in {*x.shape, x.value.size} - {0, 1}:
                yield times(1 / n, f"dividing by {n} once too often at {{}}", True)
                yield times(n, f"leaving out a factor 1/{n} at {{}}", True)
        if (axis := _batch_axis(step, i)) is not None and (n := step.shape[axis]) > 1:
            name = self.name(x)
            yield times(n, f"leaving out the factor 1/{n} for {name} at {{}}")
            text = f"averaging over the batch for {name} in place of summing, at {{}}"
            yield "batch sum", "mean", text, lambda g: right(g) / n, 1 / n
            for k, which in (0, "first"), (n - 1, "last"):
                text = f"taking the {which} sample for {name} in place of the batch's sum, at {{}}"
                mask = _mask(step.shape, axis, np.arange(n) == k)
                yield "batch sum", which, text, lambda g, mask=mask: right(g * mask)

    def _dropped(self, step: Step, i: int, right: Rule) -> Iterator[Any]:
        def nothing(g: Any) -> Any:
            return 0 * right(g)

        uses = self.uses[x := step.parents[i]]
        if step in self.loss and step.op in (add, subtract):
            what = "the earlier terms" if x.op is add and not i else f"the term {self.name(x)}"
            yield "term", i, f"dropping {what} at {{}}", nothing
        elif len(uses) > 1 and step.op.kind is not Kind.VIEW:
            text, k = f"dropping the branch from {self.name(x)} to {{}}", uses.index(step)
            yield "branch", (k, is_weights(x), i * (uses.count(step) > 1)), text, nothing
            for kept in {0, len(uses) - 1} - {k} if len(uses) > 2 else ():
                which = "last" if kept else "first"
                text = f"keeping only the {which} branch from {self.name(x)}, at {{}}"
                yield "branch", (which, is_weights(x)), text, nothing
        if step in self.loss and step.op in (summed, averaged):
            for axis in range(len(x.shape)):
                for words, mask in _parts(x.shape, axis, _noun(x.shape, axis, "term")):
                    text = f"dropping {words} of the sum at {{}}"
                    yield "term", words, text, lambda g, mask=mask: right(g) * mask

    def _product(self, step: Step, i: int, right: Rule) -> Iterator[Any]:
        if step.op not in (matmul, multiply):
            return
        x, other = step.parents[i], step.parents[1 - i]

        def using(value: Any, g: Any) -> Any:
            return right(g, args=[value, x.value] if i else [x.value, value])

        whole, name = _whole(other), self.name(other.parents[0] if other.op is negative else other)
        if whole.is_weight and not _whole(x).is_weight:
            text = f"propagating through the already updated {name} at {{}}"
            slope = _viewed(other, self.grads[whole])
            yield UPDATED, 0, text, lambda g, rate: using(other.value - rate * slope, g)
        text = f"missing a transpose of {name} at {{}}"
        if step.op is matmul and _is_square(other):
            yield "transpose", is_weights(x), text, partial(using, other.value.T)
        elif _is_square(whole) and len(other.shape) < 2:  # a loop takes W[i, j] for W[j, i]
            yield "transpose", is_weights(x), text, partial(using, _viewed(other, whole.value.T))
        if step.op is matmul and _is_square(x):
            text = f"transposing the gradient of {self.name(x)} at {{}}"
            yield "transpose", (0, is_weights(x)), text, lambda g: right(g).T
        if step.op is matmul and len(other.shape) == 2 and not is_weights(x):
            for words, mask in _parts(step.shape, 0 if i else -1, "unit"):
                text = f"dropping the branch from {self.name(x)} to {words} of {{}}"
                yield "branch", words, text, lambda g, mask=mask: right(g * mask)

    def _target(self, step: Step, i: int, right: Rule) -> Iterator[Any]:
        if (k := self.targets.get(step)) is None or k == i:
            return
        own, others = step.args[k], list[Any]()
        for axis, n in enumerate(np.shape(own)):
            for words, order in _mix_ups(n, _noun(own.shape, axis, "entry")):
                others.append((n, words, own.take(order, axis)))
        if step in self.single_targets:  # one sample's after another's, with n outputs each
            values, at = [*self.single_targets.values()], [*self.single_targets].index(step)
            for n in {n for n in (2, 3, 4, len(values)) if len(values) % n == 0}:
                for words, order in _mix_ups(n, "entry"):
                    if (target := values[at - at % n + order[at % n]]) != own:
                        others.append((n, words, target))
        for n, words, target in others:
            # The slope of a square is in proportion to the difference.
            error = step.args[0] - target if k else target - step.args[1]
            ratio = np.where(step.value == 0, 0, error / step.value)[()]
            text = f"using {words} in the δ of {self.name(step.parents[i])}, at {{}}"
            yield "target", (n, words), text, lambda g, ratio=ratio: right(g * ratio)


def _scale(step: Step, i: int) -> float:
    """Return the constant that the step multiplies input `i` by, or 0."""
    if step.op not in (multiply, divide) or (other := step.parents[1 - i]).tracked or other.shape:
        return 0
    return float(other.value if step.op is multiply else 0 if i else np.divide(1, other.value))


def _target(step: Step) -> int | None:
    """Return which input is the target, if this is a difference that may get squared."""
    is_squared = any(x.op.name in ("power", "square", "multiply", "matmul") for x in step.users)
    if step.op is not subtract or not is_squared:
        return None
    return next((k for k in (1, 0) if is_weights(x := step.parents[k]) or not x.tracked), None)


def _mix_ups(n: int, noun: str) -> Iterator[tuple[str, Any]]:
    """Yield the ways to take one of n targets for another, and which is then read for each."""
    for source, j in np.ndindex(n, n) if n <= _FEW else ():
        if j != source:
            order = np.where(np.arange(n) == j, source, range(n))
            yield f"the target's {noun} {source} in place of {noun} {j}", order
        elif n > 2:
            yield f"the target's {noun} {j} for all", [j] * n


def _whole(step: Step) -> Step:
    """Return W for `W[0]`, `W.T` or `-W`."""
    is_part = step.parents and (step.op.kind is Kind.VIEW or step.op is negative)
    return _whole(step.parents[0]) if is_part else step


def _viewed(step: Step, whole: Any) -> Any:
    """Return the step's value if `_whole(step)` had the value `whole`."""
    if _whole(step) is step:
        return whole
    return step.op.forward(_viewed(step.parents[0], whole), *step.args[1:], **step.params)


def _batch_axis(step: Step, i: int) -> int | None:
    """Return the axis of the step that a weight's gradient is summed over."""
    if not is_weights(x := step.parents[i]):
        return None
    if step.op is matmul and len(step.parents[1 - i].shape) == 2:
        return 0 if i else -1
    own = (1,) * (len(step.shape) - len(x.shape)) + x.shape
    stretched = (k for k, n in enumerate(step.shape) if n > own[k])
    return next(stretched, None) if step.op.kind is Kind.MAP else None


def _is_square(step: Step) -> bool:
    return len(step.shape) == 2 and step.shape[0] == step.shape[1]


def _noun(shape: tuple[int, ...], axis: int, entry: str) -> str:
    return {1: entry, 2: "column" if axis else "row"}.get(len(shape), f"axis {axis}'s slice")


def _parts(shape: tuple[int, ...], axis: int, noun: str) -> Iterator[tuple[str, Any]]:
    """Yield what may be dropped along an axis, and a mask of the rest."""
    n = shape[axis]
    for k in range(n) if 1 < n <= _FEW else ():
        yield f"{noun} {k}", _mask(shape, axis, np.arange(n) != k)
    for k in (0, n - 1) if n > 2 else ():
        yield f"all but {noun} {k}", _mask(shape, axis, np.arange(n) == k)


def _mask(shape: tuple[int, ...], axis: int, kept: Any) -> Any:
    return kept.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))
