"""A model with its loss and optimizer: one step, one measurement, and a way back."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from minigrad.alerts import warn
from minigrad.compiler.loops import repeat
from minigrad.core.arrays import as_array, plain
from minigrad.engine.graph import tick
from minigrad.engine.recording import no_grad
from minigrad.engine.tensor import Tensor, backward
from minigrad.engine.walks import history
from minigrad.nn.losses import squared_error
from minigrad.nn.module import Module, trainees
from minigrad.nn.normalization import BatchNorm1d, BatchNorm2d
from minigrad.optim import Optimizer, clip_grad_norm_
from minigrad.optim.lr_scheduler import ReduceLROnPlateau, require_schedule_of
from minigrad.state.coverage import follow_modules
from minigrad.state.values import Values, Write, write_all
from minigrad.training.samples import Samples, cut

CHUNK = 512  # rows that are measured at a time, unless a batch has more


class Trainer:
    def __init__(
        self,
        model: Module,
        loss: Callable[..., Any],
        optimizer: Optimizer,
        clip_norm: float | None,
        has_callback: bool = False,
        scheduler: Any = None,
    ) -> None:
        if not isinstance(model, Module) or not isinstance(optimizer, Optimizer):
            raise TypeError(
                "training needs an nn.Module and an optimizer of its parameters, such as "
                f"optim.Adam(model.parameters()), not {model!r:.60} and {optimizer!r:.60}"
            )
        if not callable(loss):
            raise TypeError(f"loss must be a function such as nn.mse_loss, not {loss!r}")
        if scheduler is not None:
            require_schedule_of(optimizer, scheduler)
        if isinstance(scheduler, ReduceLROnPlateau) and scheduler.mode != "min":
            raise ValueError('fit gives ReduceLROnPlateau a loss, so its mode must be "min"')
        params = model.parameters()
        follow_modules(optimizer)
        if not any(p.requires_grad for p in {*params} & {*optimizer.params}):
            raise ValueError("the optimizer holds no trainable parameter of this model")
        self.loss, self.optimizer, self.clip_norm = loss, optimizer, clip_norm
        self.scheduler = scheduler
        self.model, self.modules = model, model.modules()
        self.params, self.trainees = params, trainees(model)
        self.fewest_rows = 1 + any(isinstance(x, BatchNorm1d | BatchNorm2d) for x in self.modules)
        self.values = Values(model, with_buffers=True)
        # Unless code assigns to attributes or buffers, the same objects hold the values throughout.
        code = self.values.contents
        by_callback = has_callback and (code.reads or self.values.own)
        self.may_rebind = bool(code.writes or code.buffers() or by_callback)
        self.is_unchecked, self.start = True, tick()
        self.forward: Callable[[Any], Any] = model
        with suppress(ValueError):  # not every callable has a signature
            if next(iter(inspect.signature(loss).parameters), None) == "logits":
                self.forward = getattr(model, "logits", model)

    def set_mode(self, training: bool) -> None:
        for module in self.trainees if training else self.modules:
            vars(module)["training"] = training

    def step(self, X: Any, y: Any, weights: Any, mean_weight: Any) -> None:
        """Update the weights from one batch. Raises FloatingPointError if a gradient is spoilt."""
        self.optimizer.zero_grad()
        out = self.forward(X)
        if self.is_unchecked:
            self._check_reach(out)
        error = self._error(out, y, weights)
        if weights is not None and self.loss is not squared_error:
            # A weighted mean forgets how much its batch weighs. In a batch of 1, nothing is left.
            error = error * (weights.mean() / mean_weight).astype(error.dtype)
        backward(error, None, _refuse)
        if self.clip_norm is not None:
            clip_grad_norm_(self.optimizer.params, self.clip_norm)
        self.optimizer.step()

    def _check_reach(self, out: Any) -> None:
        """Point out weights in a place where `parameters` does not look, such as an iterator."""
        self.is_unchecked = False
        known = {p.node for p in (*self.params, *self.optimizer.params)}
        nodes = history(out.node) if isinstance(out, Tensor) and out.requires_grad else []
        if names := [
            f"{x.name or 'a tensor'} of shape {x.shape}"
            for x in nodes
            if not x.parents and x.order < self.start and x not in known
        ]:
            warn(
                f"the model's output depends on {', '.join(names[:9])}, which it does not hold, "
                "and which are neither trained nor saved. Keep them in attributes, or freeze them"
            )

    def end_epoch(self, batch_size: int, *parts: Samples) -> Any:
        """Return each part's loss, and step the schedule."""
        losses = self.measure(batch_size, *parts)
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(losses[-1])
        elif self.scheduler is not None:
            self.scheduler.step()
        return losses

    def measure(self, batch_size: int, *parts: Samples) -> Any:
        """Return each part's loss in eval mode, with no more memory than a few batches take."""
        self.set_mode(False)
        with no_grad(), np.errstate(all="ignore"):
            outs = (self._outputs(part.X, max(batch_size, CHUNK)) for part in parts)
            errors = (self._error(out, x.y, x.weights) for out, x in zip(outs, parts, strict=True))
            losses = np.stack([error.plain().reshape(()) for error in errors])
        if not (np.isfinite(losses).all() and self.is_finite()):
            raise FloatingPointError("the loss or a weight is not finite")
        return losses.astype(float)

    def _outputs(self, X: Any, size: int) -> Any:
        whole, rest = cut(len(X), size, self.fewest_rows)
        if whole < 2:
            return self.forward(X)
        chunks = X[: whole * size].reshape(whole, size, *X.shape[1:])
        outs = repeat(lambda k: (as_array(plain(self.forward(chunks[k]))), False), whole, whole)[0]
        outs = Tensor(outs.reshape(-1, *outs.shape[2:]))
        return np.concatenate([outs, self.forward(X[-rest:])]) if rest else outs

    def _error(self, out: Any, y: Any, weights: Any) -> Tensor:
        error = self.loss(out, y) if weights is None else self.loss(out, y, sample_weight=weights)
        if not isinstance(error, Tensor) or error.size != 1:
            raise TypeError(f"the loss must return a tensor of one number, not {error!r:.80}")
        return error

    def is_finite(self) -> bool:
        return all(np.isfinite(p.plain()).all() for p in self.optimizer.params)

    def snapshot(self, is_best: bool) -> Callable[[], None]:
        """Return a function that takes the model, the optimizer and the schedule back to now."""
        optimizer = self.optimizer
        weights = {p: p.plain() for p in (*self.params, *optimizer.params)}
        copies = [{key: copy.copy(x) for key, x in state.items()} for state in optimizer.state]
        states = dict(zip(optimizer.params, copies, strict=True))
        values = (Values(self.model, True) if self.may_rebind else self.values).copy(is_best)
        schedule = [] if self.scheduler is None else self.scheduler.writes_for()

        def restore() -> None:
            state = [states.get(p, {}) for p in optimizer.params]
            writes: list[Write] = [partial(setattr, p, "data", x) for p, x in weights.items()]
            try:
                writes += Values(self.model, with_buffers=True).writes(values, is_undo=True)
            finally:  # a warning may have been turned into an error
                write_all([*writes, *schedule, partial(setattr, optimizer, "state", state)])

        return restore


def _refuse(fault: str) -> None:
    raise FloatingPointError(fault)
