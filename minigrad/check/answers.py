"""What a student hands in, matched with the inputs and the variables of the forward pass."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from minigrad.check.comparison import TOLERANCE, subscript
from minigrad.check.forward import Forward
from minigrad.check.report import some
from minigrad.check.subject import Subject, is_module, moved
from minigrad.core.arrays import plain
from minigrad.engine.graph import Node
from minigrad.engine.leaf import Leaf
from minigrad.engine.sweep import sweep
from minigrad.engine.trees import leaves, walk
from minigrad.engine.values import enter


class Answer:
    """Calls the student's back-propagation at the current point."""

    def __init__(self, subject: Subject, against: Callable[..., Any]) -> None:
        self.subject, self.against = subject, against
        self.inputs: dict[Any, Any] = {}
        self.intermediates: dict[Node, Any] = {}
        self.labels: dict[Node, str] = {}
        self.misshapen: dict[Any, Any] = {}
        with moved(dict.fromkeys(subject.inputs, 0)):  # it may update a module's weights
            given, named = self._split(against(*subject.arguments()))
        for name, arg, claim in zip(subject.names, subject.args, given, strict=True):
            if claim is not None:
                walk(self._take, arg, claim, path=name)
        self.named = {name: claim for name, claim in named.items() if claim is not None}
        if not self.inputs and not self.named and not self.misshapen:
            raise ValueError("against= returned no gradient to check")

    @cached_property
    def forward(self) -> Forward:
        forward = Forward(self.subject)
        for name, claim in self.named.items():
            if not (nodes := forward.named(str(name))):
                raise ValueError(
                    f"against= gave a gradient for {name!r}, but the result depends on no "
                    "argument, variable or named tensor of that name"
                )
            parts = [enter(plain(x), np.float64) for x in leaves(claim)]
            numbers, ends = np.concatenate(parts, None), np.cumsum([x.value.size for x in nodes])
            shapes = [np.squeeze(x.value).shape for x in nodes]
            is_turned = len(parts) == len(nodes) and [np.squeeze(x).shape for x in parts] != shapes
            if numbers.size != ends[-1] or is_turned:
                several = f"be a list of {len(nodes)}, one for each value that it takes"
                what = several if nodes[1:] else f"have the shape {nodes[0].shape}"
                raise ValueError(f"the gradient for {name} must {what}")
            for k, (node, part) in enumerate(zip(nodes, np.split(numbers, ends[:-1]), strict=True)):
                self.intermediates[node] = part.reshape(node.shape)
                self.labels[node] = f"{name}[{k}]" if nodes[1:] else name
        return forward

    def claims(self) -> dict[Any, Any]:
        return self.inputs | (self.intermediates if self.named and self.forward else {})

    def numbers(self) -> Any:
        return np.concatenate([*self.claims().values()], None)

    def first_wrong(self) -> list[str]:
        """Return the lines that tell which intermediate gradient is the first wrong one, if any."""
        root, handed_in = self.forward.root, self.numbers()
        grads = sweep(root, np.ones_like(root.value)[()], self.intermediates, report=lambda _: None)
        nodes = sorted(self.intermediates, key=lambda x: -x.order)
        for forgiven in 1, 0:  # a mistake matters more than a rounded number before it
            for k, node in enumerate(nodes):
                claim, truth = self.intermediates[node].ravel(), np.ravel(grads[node])
                slack = TOLERANCE * abs(truth) + 1e-13 * np.max(abs(truth), initial=0.01)
                slack += forgiven * rounding(claim, handed_in)
                for at in np.flatnonzero(~(abs(claim - truth) <= slack) & np.isfinite(truth)):
                    name, right = self.labels[node], [self.labels[x] for x in nodes[:k]]
                    line = "".join(f" (line {n})" for _, n in self.forward.home(node))
                    return [
                        f"going backward, the first wrong gradient is that of {name}{line}: "
                        f"at {name}{subscript(int(at), node.shape)} you have {claim[at]:.8g}, "
                        f"not {truth[at]:.8g}",
                        *[f"right before it: {some(right)}"] * bool(right),
                    ]
        return []

    def _by_name(self, named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        subject = self.subject
        own = [
            None if isinstance(arg, dict) and name in arg else named.pop(name, None)
            for name, arg in zip(subject.names, subject.args, strict=True)
        ]
        inputs = {path: x for x, path in (subject.inputs | subject.whole_numbers).items()}
        for key in [*named]:  # an item of a dict of weights, or a module's parameter
            paths = [path for x in subject.names for path in (f"{x}[{key!r}]", f"{x}.{key}")]
            items = [arg for arg in subject.args if isinstance(arg, dict) and key in arg]
            if path := next((path for path in [key, *paths] if path in inputs), None):
                self._take(path, inputs[path], named.pop(key))
            elif items:
                walk(self._take, items[0][key], named.pop(key), path=str(key))
        return own, named

    def _split(self, given: Any) -> tuple[Any, dict[str, Any]]:
        """Return a gradient or None for each argument, and the other gradients by name."""
        names, args = self.subject.names, self.subject.args
        if isinstance(given, Mapping):
            return self._by_name(dict(given))
        if (
            isinstance(given, tuple)
            and len(given) == len(names) + 1
            and isinstance(given[-1], Mapping)
        ):
            return given[:-1], dict(given[-1])
        if len(names) == 1 and not (
            isinstance(given, tuple) and len(given) == 1 and isinstance(args[0], Leaf)
        ):
            given = (given,)
        if not isinstance(given, tuple | list) or len(given) != len(names):
            raise ValueError(
                f"against= must return a tuple with a gradient, or None, for each of "
                f"{', '.join(names)}, or a dict of gradients by name"
            )
        return given, {}

    def _take(self, path: str, x: Any, claim: Any) -> None:
        if claim is not None and is_module(x):
            nodes = {name: p.node for name, p in x.named_parameters()}
            walk(
                self._take,
                nodes if isinstance(claim, Mapping) else [*nodes.values()],
                claim,
                path=path,
            )
        elif claim is not None and isinstance(x, Leaf):
            claim = enter(plain(claim), np.float64)
            if claim.shape == x.shape or claim.size == x.value.size == 1:
                self.inputs[x] = claim.reshape(x.shape)
            else:
                self.misshapen[x] = path, claim


def rounding(numbers: Any, handed_in: Any) -> Any:
    """Return half a unit of each number's last place, if all that was handed in has few digits."""
    sample = handed_in[handed_in != 0][:1000]
    decimals = next((k for k in range(13) if np.allclose(sample.round(k), sample, 1e-14, 0)), 400)
    figures = next((k for k in range(7) if all(float(f"{x:.{k}e}") == x for x in sample)), 400)
    sizes = 10 ** np.floor(np.log10(abs(numbers)))
    return 0.501 * np.fmax(10.0**-decimals, sizes * 10.0**-figures)
