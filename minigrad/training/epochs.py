"""Running epochs: batch by batch, or many in one call of native code once that pays."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.compiler.choice import has_llvm
from minigrad.compiler.compile import Compiled, ignore
from minigrad.compiler.loops import repeat
from minigrad.core.arrays import array
from minigrad.core.primitive import interpreter
from minigrad.engine.recording import Recording
from minigrad.training.samples import Samples, cut
from minigrad.training.trainer import Trainer

# In updates, of which measuring the loss counts as four. No choice depends on a clock.
WORTH_COMPILING, WORTH_NATIVE, _MEASURING = 1000, 8000, 4
MOST_AT_ONCE = 4096  # epochs
_LONGEST_CALL = 0.05  # seconds; a Ctrl-C loses no more, and the bar stays alive


class Epochs:
    """`parts` are the rows to train on, and then those to validate on."""

    def __init__(
        self,
        trainer: Trainer,
        parts: Sequence[Samples],
        rows: int,
        rng: np.random.Generator | None,
        epochs: int,
        may_stop: bool,
    ) -> None:
        self.trainer, self.parts, self.rows = trainer, parts, rows
        whole, rest = cut(len(parts[0]), rows, trainer.fewest_rows)
        self.batches = whole + bool(rest)
        self._rng = rng if self.batches > 1 else None
        self._mean_weight = None if parts[0].weights is None else parts[0].weights.mean()
        self._step: Any = trainer.step
        if epochs * self.batches >= WORTH_COMPILING:
            self._step = Compiled(trainer.step, report=ignore)
        self._natively: Any = Compiled(self._many, "best", report=ignore) if has_llvm() else None
        # A run that may end early first shows that it is long.
        epochs_to_pay = WORTH_NATIVE / (self.batches + _MEASURING)
        self._wait = math.inf if epochs < epochs_to_pay else max(epochs_to_pay / 2 * may_stop, 1)
        self._at_once, self._failures = 1, 0

    def run(self, most: int, goal: float, best: float, bar: Any) -> list[list[float]]:
        """Run at least one epoch, and return each part's losses.

        No epoch but the last has reached `goal`, or has a last loss that is below `best`.
        """
        self._wait -= 1
        while self._natively and self._wait < 0 and self._failures < 3:
            start, count = time.perf_counter(), min(self._at_once, most)
            if (result := self._natively(count, goal, best, None)) is not None:
                if count == self._at_once and time.perf_counter() - start < _LONGEST_CALL / 2:
                    self._at_once = min(2 * count, MOST_AT_ONCE)
                self._failures = 0
                return self._losses(result, bar, 0)
            # Nothing has changed. The engine is to say what is wrong, so find the very epoch.
            self._at_once = max(count // 2, 1)
            if count == 1:
                self._failures += 1
                break
        return self._batch_by_batch(bar)

    def _losses(self, result: Any, bar: Any, skipped: int) -> list[list[float]]:
        losses, count = result
        if bar is not None:
            bar.update(count * self.batches - skipped)
        return [part.tolist() for part in losses[:count].T]

    def _batch_by_batch(self, bar: Any) -> list[list[float]]:
        trainer, train = self.trainer, self.parts[0]
        order = self._rng.permutation(len(train)) if self._rng else None
        trainer.set_mode(True)
        with np.errstate(all="ignore"), Recording(True):
            for batch in train.batches(self.rows, order, trainer.fewest_rows):
                is_first = trainer.is_unchecked  # it gives the optimizer's state its form
                (trainer.step if is_first else self._step)(*batch.columns, self._mean_weight)
                if bar is not None:
                    bar.update()
                if is_first and self._natively and self.batches >= WORTH_NATIVE:
                    rest = (np.arange(len(train)) if order is None else order)[self.rows :]
                    trainer.set_mode(False)
                    if (result := self._natively(1, -math.inf, -math.inf, rest)) is not None:
                        return self._losses(result, bar, 1)
                    trainer.set_mode(True)
        return [[loss] for loss in trainer.end_epoch(self.rows, *self.parts).tolist()]

    def _many(self, count: int, goal: float, best: float, given: Any) -> Any:
        """Return the losses of up to `count` epochs, and their number. It only runs natively."""
        trainer, train, rows = self.trainer, self.parts[0], self.rows

        def step(batch: Samples) -> tuple[None, bool]:
            trainer.step(*batch.columns, self._mean_weight)
            return None, False

        def epoch(_: Any) -> tuple[Any, Any]:
            order = given
            if order is None:
                order = self._rng.permutation(len(train)) if self._rng else array(range(len(train)))
            whole, rest = cut(len(order), rows, trainer.fewest_rows)
            trainer.set_mode(True)
            with np.errstate(all="ignore"), Recording(True):
                if self.batches == 1:
                    step(train)
                else:
                    batches = order[: whole * rows].reshape(whole, rows)
                    repeat(lambda k: step(train[batches[k]]), whole)
                    if rest:
                        step(train[order[-rest:]])
            losses = trainer.end_epoch(rows, *self.parts)
            return losses, (losses[0] <= goal) | (losses[-1] < best)

        return repeat(epoch, count, MOST_AT_ONCE) if interpreter() else None
