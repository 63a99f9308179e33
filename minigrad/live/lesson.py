"""What the page can ask for. These steps only run in a trace, on twins of the user's objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minigrad.engine.recording import Recording
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor, handle
from minigrad.engine.walks import history
from minigrad.nn.module import Module
from minigrad.optim import Optimizer


@dataclass
class Lesson:
    forward: Callable[[Any], Any]
    loss: Callable[..., Any]
    optimizer: Optimizer
    parts: list[Module]
    weights: list[Tensor]
    squash: Callable[[Any], Any] | None  # what turns logits into the output that is shown
    layers: list[dict[str, Any]] = field(default_factory=list)
    rate_ratios: list[float] = field(default_factory=list)  # of further groups, to the page's rate

    def graph(self, x: Any) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the input, the output and the weights. Frozen layers are in the graph too."""
        tracked = Tensor(x, requires_grad=x.dtype.kind == "f")
        with Recording(True):
            out = self.forward(tracked.copy() if tracked.requires_grad else x)
        return tracked, out, self.weights

    def evaluate(self, x: Any, y: Any) -> list[Any]:
        """Return the loss and the output, in eval mode."""
        for module in self.parts:
            module.training = False
        _, out, _ = self.graph(x)
        return [self._error(out, y), self.squash(out) if self.squash else out]

    def train(self, x: Any, y: Any, seed: Any) -> list[Any]:
        """Make one update. Return E, each weight's gradient, and five things for each layer.

        They are z, a, δ, ∂E/∂a and f′. Last come the gradients of seed·z at the layers' own
        weights, from which the page gets any ∂z/∂w.
        """
        for p in self.weights:
            p.grad = None
        _, out, _ = self.graph(x)
        with Recording(True):
            error = self._error(out, y)
        nodes = history(out.node)
        pairs = [
            (handle(nodes[layer["z"]]).retain_grad(), handle(nodes[layer["a"]]).retain_grad())
            for layer in self.layers
        ]
        error.backward()
        shown = [_or_empty(p.grad) for p in self.weights]
        own: dict[int, Any] = {}
        for layer, (z, a) in zip(self.layers, pairs, strict=True):
            value = self.squash(a) if self.squash and layer is self.layers[-1] else a
            shown += [z, value, z.grad, a.grad, *_pulled(a, np.ones(a.shape, a.dtype), [z])]
            mine = [self.weights[i] for i in layer["parameters"]]
            pulled = _pulled(z, seed[: z.size].reshape(z.shape).astype(z.dtype), mine)
            own.update(zip(layer["parameters"], pulled, strict=True))
        for group, ratio in zip(self.optimizer.param_groups[1:], self.rate_ratios, strict=True):
            group.lr = ratio * self.optimizer.lr
        self.optimizer.step()
        results = [error, *shown, *map(own.get, range(len(self.weights)))]
        return [x.plain() if isinstance(x, Tensor) else _or_empty(x) for x in results]

    def _error(self, out: Any, y: Any) -> Tensor:
        error = self.loss(out, y)
        if not isinstance(error, Tensor) or error.size != 1:
            raise TypeError("the loss must return a tensor of one number")
        return error


def _pulled(out: Tensor, seed: Any, targets: Sequence[Tensor]) -> list[Any]:
    found = sweep(out.node, seed, [x.node for x in targets])
    return [found.get(x.node) for x in targets]


def _or_empty(x: Any) -> Any:
    return np.zeros(0) if x is None else x
