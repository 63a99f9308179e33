"""The classic worked example: a 2-3-2 sigmoid network with one fixed bias per layer."""

import math
from collections.abc import Mapping

from minigrad.engine.scalars import scalar
from minigrad.engine.tensor import Tensor
from minigrad.rules.activations import sigmoid

INPUTS, TARGETS, BIASES, RATE = (5.0, 10.0), (0.01, 0.99), (0.35, 0.65), 0.5


def starting_weights() -> dict[str, Tensor]:
    """Return w1 = 0.10, w2 = 0.15, ..., w12 = 0.65."""
    return {f"w{i}": scalar((i + 1) / 20, f"w{i}") for i in range(1, 13)}


def forward(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the hidden outputs h1 to h3, the outputs o1 and o2, and the error E."""
    w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12 = weights.values()
    l1, l2 = _constants("l", INPUTS)
    t1, t2 = _constants("t", TARGETS)
    b1, b2 = _constants("b", BIASES)

    def unit(name: str, net: Tensor) -> Tensor:
        return sigmoid(net.named(f"net_{name}")).named(name)

    h1 = unit("h1", w1 * l1 + w2 * l2 + b1)
    h2 = unit("h2", w3 * l1 + w4 * l2 + b1)
    h3 = unit("h3", w5 * l1 + w6 * l2 + b1)
    o1 = unit("o1", w7 * h1 + w9 * h2 + w11 * h3 + b2)
    o2 = unit("o2", w8 * h1 + w10 * h2 + w12 * h3 + b2)
    error = (0.5 * (o1 - t1) ** 2 + 0.5 * (o2 - t2) ** 2).named("E")
    return {"h1": h1, "h2": h2, "h3": h3, "o1": o1, "o2": o2, "E": error}


def _constants(letter: str, values: tuple[float, ...]) -> list[Tensor]:
    return [Tensor(value, name=f"{letter}{i}") for i, value in enumerate(values, 1)]


def by_hand(w: list[float]) -> tuple[float, list[float]]:
    """Return E and the delta rule's twelve gradients, in plain Python, without the engine."""

    def f(net: float) -> float:
        return 1 / (1 + math.exp(-net))

    hidden, outputs = range(3), range(2)
    h = [f(w[2 * j] * INPUTS[0] + w[2 * j + 1] * INPUTS[1] + BIASES[0]) for j in hidden]
    o = [f(sum(w[6 + 2 * j + k] * h[j] for j in hidden) + BIASES[1]) for k in outputs]
    delta_o = [(TARGETS[k] - o[k]) * o[k] * (1 - o[k]) for k in outputs]
    delta_h = [
        sum(delta_o[k] * w[6 + 2 * j + k] for k in outputs) * h[j] * (1 - h[j]) for j in hidden
    ]
    grads = [-delta_h[j] * x for j in hidden for x in INPUTS]
    grads += [-delta_o[k] * h[j] for j in hidden for k in outputs]
    return sum((TARGETS[k] - o[k]) ** 2 for k in outputs) / 2, grads


def finite_differences(w: list[float], step: float = 1e-5) -> list[float]:
    """Return the twelve gradients as (E(w + step) − E(w − step)) / (2·step)."""

    def error(i: int, shift: float) -> float:
        return by_hand([*w[:i], w[i] + shift, *w[i + 1 :]])[0]

    return [(error(i, step) - error(i, -step)) / (2 * step) for i in range(len(w))]
