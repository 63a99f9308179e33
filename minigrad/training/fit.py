"""The training loop, and when to leave it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.alerts import warn
from minigrad.nn.arguments import size
from minigrad.nn.module import Module
from minigrad.optim import Optimizer
from minigrad.optim.lr_scheduler import LRScheduler
from minigrad.seeding import generator
from minigrad.training.epochs import Epochs
from minigrad.training.history import History
from minigrad.training.progress import caption, progress_bar
from minigrad.training.samples import parts
from minigrad.training.trainer import Trainer


def fit(
    model: Module,
    X: Any,
    y: Any,
    *,
    loss: Callable[..., Any],
    optimizer: Optimizer,
    epochs: int,
    scheduler: LRScheduler | None = None,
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
    for `patience` epochs, or when `callback(epoch, history)` returns True. A `scheduler` steps
    after each epoch.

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
    trainer = Trainer(model, loss, optimizer, clip_norm, bool(callback), scheduler)
    rng = generator(rng)
    dtype = np.result_type(*(p.dtype for p in optimizer.params))
    train, *held_out = parts(X, y, sample_weight, validation, class_weight, dtype, rng)
    rows = batch_size or len(train)
    may_stop = bool(patience or callback) or goal is not None
    runner = Epochs(trainer, (train, *held_out), rows, rng if shuffle else None, epochs, may_stop)

    restore_last = restore_best = trainer.snapshot(is_best=bool(patience))
    try:  # this also finds a bad label or shape, before any weight has changed
        first = trainer.measure(rows, train, *held_out).tolist()
    except FloatingPointError as error:
        raise ValueError(f"{error} before any training: check the weights and data") from None
    history, fault, best_loss, best_epoch = History(), None, first[-1], 0
    first_rate = max(group.lr for group in optimizer.param_groups)
    with progress_bar(epochs * runner.batches, progress) as bar:
        try:
            while history.reason == "running":
                last = min(epochs, best_epoch + patience) if patience else epochs
                losses = runner.run(
                    1 if callback else last - history.epochs,
                    -math.inf if goal is None else float(goal),
                    best_loss if patience else -math.inf,
                    bar,
                )
                is_best = bool(patience) and losses[-1][-1] < best_loss
                restore_last = trainer.snapshot(is_best)
                history.loss += losses[0]
                history.val_loss += losses[1] if held_out else []
                if is_best:
                    restore_best, best_loss = restore_last, history.val_loss[-1]
                    best_epoch = history.epochs
                if bar is not None:
                    bar.set_postfix_str(caption(history), refresh=False)

                answer = callback(history.epochs, history) if callback else None
                if answer is True or answer is np.True_:
                    history.reason = "callback"
                elif goal is not None and history.loss[-1] <= goal:
                    history.reason = "goal"
                elif patience and history.epochs - best_epoch >= patience:
                    history.reason = "patience"
                elif history.epochs == epochs:
                    history.reason = "epochs"
        except KeyboardInterrupt:
            history.reason = "interrupted"
        except FloatingPointError as error:
            history.reason, fault = "diverged", error
        finally:
            trainer.set_mode(False)
            optimizer.zero_grad()
            rate = max(group.lr for group in optimizer.param_groups)
            if patience and history.reason not in ("goal", "running"):
                restore_best()
                history.best_epoch = best_epoch
            elif fault or not trainer.is_finite():
                restore_last()
    if fault:
        warn(
            f"training diverged in epoch {history.epochs + 1} at the learning rate "
            f"{rate:g} ({fault}). The model keeps its "
            f"{'best' if patience else 'last finite'} weights. Lower the rate, or scale the data."
        )
    elif history.loss and not patience and history.loss[-1] > 100 * first[0] + 100 > 100:
        warn(
            f"the loss has grown from {first[0]:.3g} to {history.loss[-1]:.3g} by epoch "
            f"{history.epochs}: the learning rate {max(rate, first_rate):g} is too high"
        )
    return history
