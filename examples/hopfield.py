"""A Hopfield network feeds its outputs back until they settle in a minimum of its energy."""

import numpy as np
from matplotlib import pyplot as plt
from scipy.optimize import linear_sum_assignment

import minigrad as mg

rng = np.random.default_rng(0)


def settle(energy, activation, u, gains):
    """Follow du/dt = −u − ∂E/∂v, where the outputs are v = activation(gain · u)."""
    slope = mg.grad(energy)
    for gain in gains:
        u = u + 0.01 * (-u - slope(activation(gain * u)))
    return activation(gains[-1] * u)


# Associative memory: Hebb's rule digs a valley for each pattern.
row, column = np.mgrid[-5.5:6, -5.5:6]
shapes = [
    abs(np.hypot(row, column) - 4) < 1.3,
    abs(abs(row) - abs(column)) < 1.5,
    (abs(row) < 1) | (abs(column) < 1) | (row > 4),
    (column + 6) % 4 < 2,
]
patterns = np.where(shapes, 1.0, -1.0).reshape(len(shapes), -1)
W = patterns.T @ patterns / patterns.shape[1]
np.fill_diagonal(W, 0)

flips = rng.permuted(np.tile(np.arange(144) < 0.2 * 144, (len(patterns), 1)), axis=1)
damaged = np.where(flips, -patterns, patterns)
restored = np.sign([settle(lambda v: -v @ W @ v / 2, np.tanh, u, [5] * 500) for u in damaged])
print(f"{flips.sum()} bits flipped, {np.sum(restored != patterns)} still wrong")

figure, axes = plt.subplots(3, len(patterns), figsize=(6, 4.6), layout="constrained")
for line, (label, images) in zip(
    axes, {"stored": patterns, "20% flipped": damaged, "restored": restored}.items(), strict=True
):
    for ax, image in zip(line, images, strict=True):
        ax.imshow(image.reshape(12, 12), cmap="Greys")
        ax.set(xticks=[], yticks=[])
    line[0].set_ylabel(label)
figure.savefig("hopfield.png")

# Optimisation: V[i, j] = 1 gives job j to worker i. Each row and each column must sum to 1.
cost = rng.random((6, 6))


def energy(V):
    violations = np.sum((V.sum(axis=0) - 1) ** 2) + np.sum((V.sum(axis=1) - 1) ** 2)
    return (
        np.sum(cost * V) + 2 * violations + np.sum(V * (1 - V)) / 2
    )  # the last term asks for 0 or 1


V = settle(energy, mg.sigmoid, np.zeros_like(cost), np.geomspace(1, 40, 4000))
jobs, best = V.argmax(axis=1), linear_sum_assignment(cost)[1]
print(f"the network gives the jobs {jobs}, and SciPy {best}")
