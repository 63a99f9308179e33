"""The training loop, and when to leave it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from minigrad.compiler.compile import Compiled
from minigrad.engine.nans import warn
from minigrad.engine.recording import Recording
from minigrad.nn.arguments import size
from minigrad.nn.module import Module
from minigrad.optim import Optimizer
from minigrad.seeding import generator
from minigrad.training.history import History
from minigrad.training.progress import progress_bar
from minigrad.training.samples import Samples, check_columns, read
from minigrad.training.trainer import Trainer

_WORTH_COMPILING = 1000  # steps


def fit(
    model: Module,
    X: Any,
    y: Any,
    *,
    loss: Callable[..., Any],
    optimizer: Optimizer,
    epochs: int,
    batch_size: int | None = None,
    shuffle: bool = True,
    rng: np.random.Generator | int | None = None,
    validation: float | tuple[Any, ...] | None = None,
    patience: int | None = None,
    goal: float | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    clip_norm: float | None = None,
    callback: Callable[[int, History], Any] | None = None,
    progress: bool | None = None,
) -> History:
    """Train `model` on the rows of `X` and `y`, and return the History. It ends in eval mode.

    `batch_size=None` updates once an epoch. `validation` is a fraction or a pair (X, y).
    Training stops early when the loss reaches `goal`, when the validation loss has not improved
    for `patience` epochs, or when `callback(epoch, history)` returns True.

    >>> from minigrad import nn, optim
    >>> line = nn.Linear(1, 1)
    >>> sgd = optim.SGD(line.parameters(), lr=0.5)
    >>> fit(line, [[-1], [1]], [0, 4], loss=nn.mse_loss, optimizer=sgd, epochs=9, goal=1e-9).reason
    'goal'
    """
    size("epochs", epochs)
    for name, count in ("batch_size", batch_size), ("patience", patience):
        if count is not None:
            size(name, count)
    if patience and validation is None:
        raise ValueError("patience watches the validation loss: pass validation=0.2, or (X, y)")
    trainer, rng = Trainer(model, loss, optimizer, clip_norm, bool(callback)), generator(rng)
    dtype = np.result_type(*(p.dtype for p in optimizer.params))
    read_rows = partial(read, class_weight=class_weight, dtype=dtype)
    train, held_out = read_rows(X, y, sample_weight), None
    if isinstance(validation, Real):
        train, held_out = train.split(validation, rng)
    elif isinstance(validation, tuple | list) and len(validation) in (2, 3):
        for given, other in zip((X, y), validation, strict=False):
            check_columns(given, other)
        held_out = read_rows(*validation, prefix="the validation ")
    elif validation is not None:
        raise TypeError("validation must be a fraction, (X, y) or (X, y, sample_weight)")

    run = _Run(trainer, train, held_out, batch_size or len(train), patience)
    history, fault, steps = run.history, None, epochs * math.ceil(len(train) / run.batch_size)
    if steps >= _WORTH_COMPILING:
        run.compiled = Compiled(trainer.step, report=lambda problem: None)
    with progress_bar(steps, progress) as bar:
        try:
            while history.reason == "running":
                run.epoch(rng if shuffle else None, bar)
                answer = callback(history.epochs, history) if callback else None
                if answer is True or answer is np.True_:
                    history.reason = "callback"
                elif goal is not None and history.loss[-1] <= goal:
                    history.reason = "goal"
                elif patience and history.epochs - run.best_epoch >= patience:
                    history.reason = "patience"
                elif history.epochs == epochs:
                    history.reason = "epochs"
        except KeyboardInterrupt:
            history.reason = "interrupted"
        except FloatingPointError as error:
            history.reason, fault = "diverged", error
        finally:
            run.finish()
    if fault:
        warn(
            f"training diverged in epoch {history.epochs + 1} at the learning rate "
            f"{optimizer.lr:g} ({fault}). The model keeps its "
            f"{'best' if patience else 'last finite'} weights. Lower the rate, or scale the data."
        )
    elif history.loss and not patience and history.loss[-1] > 100 * run.first_loss + 100 > 100:
        warn(
            f"the loss has grown from {run.first_loss:.3g} to {history.loss[-1]:.3g} by epoch "
            f"{history.epochs}: the learning rate {optimizer.lr:g} is too high"
        )
    return history


class _Run:
    """The epochs so far, with the last finite weights and the best ones."""

    def __init__(
        self,
        trainer: Trainer,
        train: Samples,
        held_out: Samples | None,
        batch_size: int,
        patience: int | None,
    ) -> None:
        self.trainer, self.train, self.held_out = trainer, train, held_out
        self.batch_size, self.keeps_best = batch_size, bool(patience)
        self.mean_weight = None if train.weights is None else train.weights.mean()
        self.compiled: Callable[..., None] = trainer.step
        self.history, self.best_epoch = History(), 0
        self.last = self.best = trainer.snapshot(self.keeps_best)
        try:  # this also finds a bad label or shape, before any weight has changed
            self.first_loss, self.best_loss = self._measure()
        except FloatingPointError as error:
            raise ValueError(f"{error} before any training: check the weights and data") from None

    def _measure(self) -> tuple[float, float]:
        self.trainer.set_mode(False)
        with np.errstate(all="ignore"):
            loss = self.trainer.measure(self.train, self.batch_size)
            held = self.trainer.measure(self.held_out, self.batch_size) if self.held_out else loss
        if not (math.isfinite(loss) and math.isfinite(held) and self.trainer.is_finite()):
            raise FloatingPointError("the loss or a weight is not finite")
        return loss, held

    def epoch(self, rng: np.random.Generator | None, bar: Any) -> None:
        order = (
            rng.permutation(len(self.train)) if rng and self.batch_size < len(self.train) else None
        )
        self.trainer.set_mode(True)
        with np.errstate(all="ignore"), Recording(True):
            for batch in self.train.batches(self.batch_size, order):
                step = self.trainer.step if self.trainer.is_unchecked else self.compiled
                step(batch.X, batch.y, batch.weights, self.mean_weight)
                if bar is not None:
                    bar.update()
        loss, held = self._measure()
        self.last = self.trainer.snapshot(self.keeps_best and held < self.best_loss)
        self.history.loss.append(loss)
        if self.held_out:
            self.history.val_loss.append(held)
        if held < self.best_loss:
            self.best, self.best_loss, self.best_epoch = self.last, held, self.history.epochs
        if bar is not None:
            text = f"epoch {self.history.epochs}, loss {loss:.4g}"
            bar.set_postfix_str(text + f", validation {held:.4g}" * bool(self.held_out), False)

    def finish(self) -> None:
        self.trainer.set_mode(False)
        self.trainer.optimizer.zero_grad()
        if self.keeps_best and self.history.reason not in ("goal", "running"):
            self.trainer.restore(self.best)
            self.history.best_epoch = self.best_epoch
        elif self.history.reason == "diverged" or not self.trainer.is_finite():
            self.trainer.restore(self.last)
