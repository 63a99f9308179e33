"""A matrix network, rebuilt number by number under a textbook's names."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.engine.scalars import scalar
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import enter
from minigrad.nn.layers import Linear, Softmax
from minigrad.rules.activations import softmax
from minigrad.rules.joining import stack

MOST_WEIGHTS = 1_000_000


class Unrolled(list[Tensor]):
    """The outputs o_1, o_2, ... `weights` maps each name, such as "v_12", to a copy of a weight."""

    def __init__(self) -> None:
        self.weights: dict[str, Tensor] = {}


def unit_name(layer: int, unit: int, depth: int) -> str:
    """Return x_i for layer 0, o_k for the last of `depth` layers, and y_j between."""
    letter = "o" if layer == depth else "x" if not layer else "y" if depth == 2 else f"y{layer}"
    return f"{letter}_{unit + 1}"


def unroll(layers: Sequence[Linear], activations: Sequence[Any], x: Any) -> Unrolled:
    sample, depth, size = enter(plain(x), float), len(layers), layers[0].in_features
    if sample.shape not in ((size,), (1, size)) and (sample.shape, size) != ((), 1):
        raise ValueError(f"unroll takes one sample of {size} numbers, not shape {sample.shape}")
    if (count := sum(layer.weight.size for layer in layers)) > MOST_WEIGHTS:
        raise ValueError(f"unroll takes up to {MOST_WEIGHTS:,} weights, but there are {count:,}")

    result = Unrolled()
    signals = [Tensor(value, name=unit_name(0, i, depth)) for i, value in enumerate(sample.flat)]
    for k, (layer, f) in enumerate(zip(layers, activations, strict=True), 1):
        letter = f"w{k}" if depth > 2 else "w" if k == depth else "v"
        comma = "," * (max(layer.weight.shape) > 9)  # v_1,12 is not v_11,2
        units = [unit_name(k, j, depth) for j in range(layer.out_features)]
        nets = []
        for j, (unit, row) in enumerate(zip(units, plain(layer.weight), strict=True), 1):
            weights = [scalar(w, f"{letter}_{i}{comma}{j}") for i, w in enumerate(row, 1)]
            terms = [w * signal for w, signal in zip(weights, signals, strict=True)]
            if layer.bias is not None:
                bias = f"b{k}_{j}" if depth > 2 else f"b_{unit.replace('_', '')}"
                weights.append(scalar(plain(layer.bias)[j - 1], bias))
                terms.append(weights[-1])
            result.weights.update((str(w.name), w) for w in weights)
            name = f"net_o{j}" if k == depth else unit.replace("y", "net")
            nets.append(sum(terms[1:], terms[0]).named(name))
        # `+` makes a node of its own, which a linear unit would otherwise share with its net.
        outputs = zip(units, _activate(f, nets), strict=True)
        signals = [(+out if out.name else out).named(unit) for unit, out in outputs]
    result.extend(signals)
    return result


def _activate(f: Callable[[Any], Any], nets: list[Tensor]) -> list[Tensor]:
    if f is softmax or isinstance(f, Softmax):
        top = max(net.item() for net in nets)
        powers = [(net if abs(top) < 100 else net - top).exp() for net in nets]
        total = sum(powers[1:], +powers[0]).named("S")
        return [power / total for power in powers]
    probe = np.linspace(-1.3, 1.7, len(nets))
    with suppress(ValueError, IndexError, TypeError), np.errstate(all="ignore"):
        one_by_one = [plain(f(Tensor(number))) for number in probe]
        if np.array_equal(np.round(one_by_one, 12), np.round(plain(f(Tensor(probe))), 12), True):
            return [f(net) for net in nets]
    return list(f(stack(nets)))  # it mixes the units
