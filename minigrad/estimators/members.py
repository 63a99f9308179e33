"""Networks of one shape that are trained side by side, and their average as one wider network."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from minigrad import nn
from minigrad.engine.readings import read_as
from minigrad.migration.formats import Stored
from minigrad.rules.activations import layer_relu
from minigrad.rules.elementary import tanh

Layers = list[tuple[np.ndarray, np.ndarray]]  # each with its weight and bias


class Members(nn.Module):
    """Each layer's weights are stacked, so that one op serves all members. They are float32."""

    def __init__(self, networks: Sequence[nn.BPNetwork]) -> None:
        self.activations = networks[0].activations[:-1]
        each = zip(*(network.parameters() for network in networks), strict=True)
        stacks = [np.stack([p.plain() for p in alike]).astype(np.float32) for alike in each]
        self.weights = [nn.Parameter(stack) for stack in stacks[::2]]
        self.biases = [nn.Parameter(stack[..., None]) for stack in stacks[1::2]]

    def layers(self) -> list[tuple[Any, Any]]:
        return list(zip(self.weights, self.biases, strict=True))

    def forward(self, x: Any) -> Any:
        """Return logits of the shape (members, rows, units), for shared rows or each one's own."""
        *hidden, (last, last_bias) = self.layers()
        x = x.mT  # NumPy is quickest with the longest axis last
        for (weight, bias), f in zip(hidden, self.activations, strict=True):
            z = weight @ x + bias
            if f is tanh or f is layer_relu:
                x = f(z)
            else:  # it may not be entrywise, so it gets rows of units, as in a `BPNetwork`
                x = f(z.mT.reshape(-1, z.shape[1])).reshape(z.mT.shape).mT
        return (last @ x + last_bias).mT

    def copy_to(self, network: nn.BPNetwork, member: int) -> None:
        for p, stack in zip(network.parameters(), chain(*self.layers()), strict=True):
            p.data = stack.plain()[member].reshape(p.shape).astype(float)

    def average(self) -> Layers:
        """Return the layers of the network whose logits are the mean of the members'."""
        first, *middle, last = ((w.plain(), b.plain()[..., 0]) for w, b in self.layers())
        return [
            (np.vstack(first[0]), first[1].ravel()),
            *((block_diag(*weight), bias.ravel()) for weight, bias in middle),
            (np.hstack(last[0]) / len(last[0]), last[1].mean(axis=0)),
        ]


@dataclass(frozen=True)
class ReluAndTanh(Stored):
    """The activation of a layer whose first units are ReLUs, and whose others are tanh."""

    relus: int

    def __call__(self, z: Any) -> Any:
        parts = layer_relu(z[..., : self.relus]), np.tanh(z[..., self.relus :])
        return read_as(np.concatenate(parts, -1), "relu_and_tanh", z)


def blended(relu: Layers, smooth: Layers, share: float, output: Any) -> nn.BPNetwork:
    """Return one network whose logits are `share` of the `smooth` one's, and else the `relu`'s.

    The first has two hidden layers. The second has one, and gets only the first inputs.
    """
    (w1, b1), (w2, b2), (w3, b3) = relu
    hidden: list[Any] = ["relu", "relu"]
    if share:
        (v1, a1), (v2, a2) = ((w.astype(float), b.astype(float)) for w, b in smooth)
        lift = abs(v2).sum(axis=1)  # with that added, the logits pass a ReLU as they are
        hidden[0] = ReluAndTanh(len(b1))
        w1, b1 = (
            np.vstack([w1, np.pad(v1, [(0, 0), (0, w1.shape[1] - v1.shape[1])])]),
            np.r_[b1, a1],
        )
        w2, b2 = block_diag(w2, v2), np.r_[b2, lift]
        w3 = np.hstack([(1 - share) * w3, share * np.eye(len(v2))])
        b3 = (1 - share) * b3 + share * (a2 - lift)
    network = nn.BPNetwork([w1.shape[1], len(b1), len(b2), len(b3)], hidden, output, rng=0)
    for p, value in zip(network.parameters(), (w1, b1, w2, b2, w3, b3), strict=True):
        p.data = value.astype(float)
    return network
