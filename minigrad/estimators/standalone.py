"""What an exported module runs. It holds this text after that of `reading.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.estimators.reading import as_cells, columns_of, unscaled

BLOCK = 64  # the number of rows that the arithmetic is compiled for


@dataclass
class Model:
    """The table's columns, how each is read, and what the outputs stand for."""

    columns: list[Any]
    by_name: bool
    is_flat: bool
    encoders: list[Any]
    classes: list[np.ndarray]  # none for numbers
    is_one_hot: bool
    arithmetic: Callable[[np.ndarray], tuple[np.ndarray, ...]]

    def predict(self, table: Any) -> np.ndarray:
        """Return the predicted numbers in their own units, or the likeliest labels."""
        outputs = self._outputs(table)
        found = likeliest(self.classes, outputs, self.is_one_hot) if self.classes else outputs[0]
        return found.ravel() if self.is_flat else found

    def predict_proba(self, table: Any) -> Any:
        """Return each class's probability; for several targets, a list with those of each."""
        outputs = self._outputs(table)
        return outputs if len(outputs) > 1 else outputs[0]

    def _outputs(self, table: Any) -> list[np.ndarray]:
        columns = columns_of(table, self.columns, self.by_name)
        by_key, count = dict(zip(self.columns, columns, strict=True)), len(columns[0])
        values = [x.read(as_cells(by_key[x.key], x.key)) for x in self.encoders]
        blocks = []
        for start in range(0, count, BLOCK):
            rows = unscaled(self.encoders, values, slice(start, start + BLOCK), count)
            blocks.append(self.arithmetic(np.resize(rows, (BLOCK, rows.shape[1]))))
        return [np.concatenate(parts)[:count] for parts in zip(*blocks, strict=True)]


def likeliest(classes: list[np.ndarray], chances: list[np.ndarray], is_one_hot: bool) -> np.ndarray:
    """Return the labels, from each target's classes and their probabilities."""
    chosen = [p.argmax(axis=1) for p in chances]
    if is_one_hot:
        best = np.argmax([p[:, 1] for p in chances], axis=0)
        chosen = [1 * (best == k) for k in range(len(classes))]
    columns = [labels[k] for labels, k in zip(classes, chosen, strict=True)]
    dtype = object if len({column.dtype.kind for column in columns}) > 1 else None
    return np.stack(columns, 1, dtype=dtype) if len(columns) > 1 else columns[0]
