"""Claimed derivatives beside finite differences: which are wrong, and how."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.check.differences import Slopes, noise, slopes
from minigrad.check.subject import Subject, line
from minigrad.engine.leaf import Leaf

TOLERANCE = 1e-6  # relative; on top of the differences' own error
WHOLE = 256  # entries; a larger array is sampled
DIRECTIONS, ENTRIES = 8, 24


@dataclass
class Comparison:
    """The derivatives for one input: a row for each direction, a column for each output."""

    name: str
    leaf: Leaf
    entries: Any  # the flat index that each of the first rows moves; the rest move all at random
    directions: Any
    jacobian: Any  # as claimed: outputs × entries
    numeric: Slopes

    def along_directions(self, jacobian: Any) -> Any:
        return np.concatenate([jacobian[:, self.entries].T, self.directions @ jacobian.T])

    @property
    def claimed(self) -> Any:
        return self.along_directions(self.jacobian)

    def misfits(self, claimed: Any) -> Any:
        value, error, is_kink, _ = self.numeric
        agrees = abs(claimed - value) <= error * np.where(is_kink, 1.01, 1) + TOLERANCE * abs(value)
        return np.isfinite(error) & ~agrees & ~(is_kink & (claimed == 0))

    @property
    def wrong(self) -> Any:
        return self.misfits(self.claimed)

    def direction(self, row: int) -> Any:
        if row >= len(self.entries):
            return self.directions[row - len(self.entries)].reshape(self.leaf.shape)
        return (np.arange(self.leaf.value.size) == self.entries[row]).reshape(self.leaf.shape)

    def label(self, row: int) -> str:
        if row >= len(self.entries):
            return f"{self.name}, along a random direction"
        return self.name + subscript(self.entries[row], self.leaf.shape)

    def hint(self) -> str | None:
        """Say what all the wrong entries have in common."""
        claimed, wrong = self.claimed, self.wrong
        if np.isnan(claimed[wrong]).all():
            return "NaN where the function has a slope"
        if not claimed[wrong].any():
            return "the wrong entries are 0: no gradient reaches them"
        if not self.misfits(-claimed).any():
            return "wrong sign"
        if len(self.leaf.shape) == 2 and self.leaf.shape[0] == self.leaf.shape[1]:
            flipped = self.jacobian.reshape(-1, *self.leaf.shape).mT.reshape(self.jacobian.shape)
            if not self.misfits(self.along_directions(flipped)).any():
                return "transposed"
        return None


def subscript(flat: int, shape: tuple[int, ...]) -> str:
    return str([int(i) for i in np.unravel_index(flat, shape)]) if shape else ""


def random_direction(leaf: Leaf, rng: np.random.Generator) -> Any:
    """Return a direction that moves each finite entry by about its own size."""
    size = np.nan_to_num(abs(leaf.value), posinf=0)
    size = np.where(leaf.value == 0, np.max(size, initial=0) or 1, size)
    return size * rng.uniform(0.5, 1, leaf.shape) * rng.choice([-1, 1], leaf.shape)


def compare(
    subject: Subject,
    evaluate: Callable[[], Any],
    jacobians: Mapping[Leaf, Any],
    rng: np.random.Generator,
) -> list[Comparison]:
    """Differentiate `evaluate` numerically, for each input that has a claimed Jacobian."""
    everywhere = {leaf: random_direction(leaf, rng) for leaf in subject.inputs}
    floor = noise(line(evaluate, everywhere), subject.precision())
    comparisons = []
    for leaf, name in subject.inputs.items():
        if (jacobian := jacobians.get(leaf)) is None or not jacobian.size:
            continue
        size, found = leaf.value.size, []
        is_sampled = size > WHOLE
        entries = np.sort(rng.choice(size, ENTRIES, False)) if is_sampled else np.arange(size)
        for k in entries:
            unit = (np.arange(size) == k).reshape(leaf.shape)
            scale = abs(np.nan_to_num(leaf.value.flat[k], posinf=1, neginf=1)) or 1
            found.append(slopes(line(evaluate, {leaf: unit}), floor, max(scale, 1), min(scale, 1)))
        directions = [random_direction(leaf, rng) for _ in range(DIRECTIONS * is_sampled)]
        found += [slopes(line(evaluate, {leaf: d}), floor, 1, 1) for d in directions]
        numeric = Slopes(*map(np.array, zip(*found, strict=True)))
        flat = np.reshape(directions, (-1, size))
        comparisons.append(Comparison(name, leaf, entries, flat, jacobian, numeric))
    return comparisons
