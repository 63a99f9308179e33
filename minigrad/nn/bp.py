"""The BP network: fully connected layers, each followed by an activation."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from minigrad.engine.tensor import Tensor
from minigrad.limits import MOST_LAYERS, require_room
from minigrad.nn.arguments import size
from minigrad.nn.layers import Linear, ReLU, Sigmoid
from minigrad.nn.module import Module, heading
from minigrad.nn.unrolling import Unrolled, unit_name, unroll
from minigrad.rules.activations import layer_relu, relu, sigmoid, softmax, softplus
from minigrad.rules.elementary import tanh
from minigrad.seeding import generator

Activation = str | Callable[[Any], Any]


def _identity(x: Any) -> Any:
    return x


_BY_NAME: dict[str, Callable[[Any], Any]] = {
    "linear": _identity,
    "sigmoid": sigmoid,
    "tanh": tanh,
    "relu": layer_relu,
    "softplus": softplus,
    "softmax": softmax,
}


class BPNetwork(Module):
    """A network with `sizes[0]` inputs, `sizes[-1]` outputs and any hidden layers between.

    An activation is a name or a callable; `hidden` may also list one for each hidden layer.
    Weights start in a range that suits the activation, and biases at 0. With `init_range`, a
    number r or a pair (low, high), both start uniform in ±r or in that interval.

    >>> net = BPNetwork([4, 5, 3], hidden="relu", output="softmax", rng=0)
    >>> net(np.ones((2, 4))).sum(axis=1).data.round(9)
    array([1., 1.])
    """

    def __init__(
        self,
        sizes: Iterable[int],
        hidden: Activation | Sequence[Activation] = "sigmoid",
        output: Activation = "sigmoid",
        rng: np.random.Generator | int | None = None,
        *,
        init_range: float | tuple[float, float] | None = None,
    ) -> None:
        self.sizes = tuple(sizes) if isinstance(sizes, Iterable) else (sizes,)
        if len(self.sizes) < 2:
            raise ValueError(f"sizes must list the inputs and the outputs at least, not {sizes!r}")
        depth = len(self.sizes) - 2
        if depth >= MOST_LAYERS:
            raise ValueError(f"sizes lists {depth + 1:,} layers, and the limit is {MOST_LAYERS:,}")
        widths = [size("each of the sizes", n) for n in self.sizes]
        entries = sum((n + 1) * m for n, m in pairwise(widths))
        require_room(f"BPNetwork({reprlib.repr(widths)})", entries)
        each = list(hidden) if isinstance(hidden, list | tuple) else [_resolve(hidden)] * depth
        if len(each) != depth:
            raise ValueError(
                f"hidden lists {len(each)} activations, but sizes has {depth} hidden layers"
            )
        self.activations = [_resolve(f) for f in (*each, output)]
        interval = None if init_range is None else _interval(init_range)

        rng = generator(rng)
        self.layers = [Linear(n, m, rng=rng) for n, m in pairwise(self.sizes)]
        for k, (layer, f) in enumerate(zip(self.layers, self.activations, strict=True), 1):
            assert layer.bias is not None
            bound = _bound(layer, f, is_hidden=k <= depth)
            low, high = interval or (-bound, bound)
            layer.weight.named(f"W{k}").data = rng.uniform(low, high, layer.weight.shape)
            low, high = interval or (0, 0)
            layer.bias.named(f"b{k}").data = rng.uniform(low, high, layer.bias.shape)

    def logits(self, x: Any) -> Tensor:
        """Return the output layer's net input, before its activation."""
        for layer, f in zip(self.layers[:-1], self.activations, strict=False):
            x = f(layer(x))
        return self.layers[-1].forward(x)

    def forward(self, x: Any) -> Tensor:
        out: Tensor = self.activations[-1](self.logits(x))
        return out

    def unroll(self, x: Any) -> Unrolled:
        """Return the outputs for one sample, computed number by number from copies of the weights.

        >>> outputs = BPNetwork([2, 1, 2]).unroll([0.0, 1.0])
        >>> [o.name for o in outputs], list(outputs.weights)
        (['o_1', 'o_2'], ['v_11', 'v_21', 'b_y1', 'w_11', 'b_o1', 'w_12', 'b_o2'])
        """
        return unroll(self.layers, self.activations, x)

    def to_stored_form(self, attributes: dict[str, Any]) -> dict[str, Any]:
        activations = list(map(_named, self.activations))
        return super().to_stored_form(attributes | {"activations": activations})

    def take_stored_form(self, state: dict[str, Any]) -> None:
        activations = [_BY_NAME[f] if isinstance(f, str) else f for f in state["activations"]]
        super().take_stored_form(state | {"activations": activations})

    def unit_name(self, layer: int, unit: int) -> str:
        """Return a unit's name in pictures. Both count from 0, and layer 0 is the inputs."""
        return unit_name(layer, unit, len(self.layers))


@heading.register(BPNetwork)
def _heading(net: BPNetwork) -> str:
    *hidden, output = (
        f
        if isinstance(f, str)
        else getattr(f, "__name__", None) or getattr(f, "name", type(f).__name__)
        for f in map(_named, net.activations)
    )
    shown = hidden[0] if len(set(hidden)) == 1 else hidden
    return f"{type(net).__name__}({list(net.sizes)}, hidden={shown!r}, output={output!r})"


def hidden_sizes(n: int, l: int) -> list[int]:  # noqa: E741 (the textbooks' letters)
    """Return, in order, the hidden sizes that the rules of thumb give for n inputs and l outputs.

    They are √(n+l) + α for α in 0..10, √(n+l+α) for α in 1..10, log₂ n and √(nl), each rounded.

    >>> hidden_sizes(4, 3)
    [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
    """
    if not all(isinstance(k, Integral) and k >= 1 for k in (n, l)):
        raise ValueError(f"n and l must be whole numbers, at least 1, not {n!r} and {l!r}")
    sizes = [math.sqrt(n + l) + a for a in range(11)] + [math.sqrt(n + l + a) for a in range(1, 11)]
    return sorted({max(1, round(size)) for size in (*sizes, math.log2(n), math.sqrt(n * l))})


def _named(activation: Any) -> Any:
    """Return the activation's name if it has one, and otherwise the activation."""
    return next((name for name, f in _BY_NAME.items() if f is activation), activation)


def _resolve(activation: object) -> Callable[[Any], Any]:
    if isinstance(activation, type):
        raise TypeError(f"the activation is a class: write {activation.__name__}(), with brackets")
    if callable(activation):
        return activation
    if isinstance(activation, str) and (known := _BY_NAME.get(activation.strip().lower())):
        return known
    raise ValueError(
        f"unknown activation {activation!r}: use a callable or one of {list(_BY_NAME)}"
    )


def _bound(layer: Linear, f: Any, is_hidden: bool) -> float:
    """Return the uniform range that keeps signals and gradients at one scale in every layer."""
    if f is relu or f is layer_relu or f is softplus or type(f) is ReLU:
        return math.sqrt(6 / layer.in_features)  # He: half of the signal is cut off
    glorot = math.sqrt(6 / (layer.in_features + layer.out_features))
    # A sigmoid's slope is at most ¼. An output unit is better left far from saturation.
    return 4 * glorot if is_hidden and (f is sigmoid or type(f) is Sigmoid) else glorot


def _interval(init_range: Any) -> tuple[float, float]:
    pair = np.ravel(init_range if np.ndim(init_range) else [-init_range, init_range])
    if len(pair) != 2 or not -math.inf < pair[0] <= pair[1] < math.inf:
        raise ValueError(f"init_range must be a number r ≥ 0 or (low, high), not {init_range!r}")
    return pair[0], pair[1]
