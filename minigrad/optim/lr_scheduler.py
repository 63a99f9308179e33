"""Schedules for the learning rate, with PyTorch's names and numbers.

None of them branches on a count or a loss, so one compiled program serves every epoch.
"""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.migration.formats import Stored
from minigrad.optim.optimizers import Optimizer
from minigrad.optim.settings import checked
from minigrad.state.values import Write, write_all

__all__ = ["CosineAnnealingLR", "LRScheduler", "ReduceLROnPlateau", "StepLR"]


class LRScheduler(Stored):
    """What all schedules share. A step starts from the present rates, whoever has set them."""

    scheduled = "last_epoch", "best", "num_bad_epochs", "cooldown_counter"  # for the compiler
    last_epoch: int

    def __init__(self, optimizer: Optimizer, **settings: Any) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a schedule takes an optimizer first, not {optimizer!r:.60}")
        self.optimizer, self.last_epoch = optimizer, 0
        vars(self).update({name: self._checked(name, x) for name, x in settings.items()})

    def get_last_lr(self) -> list[float]:
        """Return the present rate of each group."""
        return [group.lr for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """Return the settings, the progress and the rates, in Python's own types."""
        state = {name: x for name, x in vars(self).items() if name != "optimizer"}
        return state | {"last_lr": self.get_last_lr()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`, whose rates the optimizer gets. An error changes nothing."""
        write_all(self.writes_for(state))

    def writes_for(self, state: Mapping[str, Any] | None = None) -> list[Write]:
        """Return the writes that load this state, which is checked, or else the present one."""
        values = self.state_dict()
        if state is not None:
            if odd := sorted(state.keys() ^ values.keys()):
                raise ValueError(f"the state does not fit a {type(self).__name__}: see {odd}")
            values = {name: self._checked(name, x) for name, x in state.items()}
        return self._writes(values.pop("last_lr"), **values)

    def _checked(self, name: str, x: Any) -> Any:
        if name == "best" and isinstance(x, float):  # a score has any sign
            return x
        if name not in ("last_lr", "base_lrs", "min_lr") or (name == "min_lr" and not np.ndim(x)):
            return checked(name, x)
        count = len(self.optimizer.param_groups)
        if np.ndim(x) != 1 or len(x) > count or (len(x) < count and name != "base_lrs"):
            raise ValueError(f"{name} must have a rate for each of {count} groups, not {x!r:.60}")
        return tuple(checked(name, rate) for rate in x)

    def _writes(self, rates: Any, **values: Any) -> list[Write]:
        pairs = zip(self.optimizer.param_groups, rates, strict=False)
        writes: list[Write] = [partial(setattr, x, "lr", checked("lr", lr)) for x, lr in pairs]
        return writes + [partial(setattr, self, name, x) for name, x in values.items()]

    def _advance(self, rates: list[float], **values: Any) -> None:
        write_all(self._writes(rates, last_epoch=self.last_epoch + 1, **values))


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` once in every `step_size` steps.

    >>> from minigrad import optim, scalar
    >>> schedule = StepLR(optim.SGD([scalar(1.0)], lr=1), step_size=2, gamma=0.5)
    >>> [schedule.step() or schedule.get_last_lr() for _ in range(4)]
    [[1.0], [0.5], [0.5], [0.25]]
    """

    step_size: int
    gamma: float

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        super().__init__(optimizer, step_size=step_size, gamma=gamma)

    def step(self) -> None:
        factor = _either((self.last_epoch + 1) % self.step_size == 0, self.gamma, 1.0)
        self._advance([lr * factor for lr in self.get_last_lr()])


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine, in `T_max` steps. Then it rises again."""

    T_max: int
    eta_min: float

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0) -> None:
        super().__init__(optimizer, T_max=T_max, eta_min=eta_min)
        self.base_lrs = tuple(self.get_last_lr())

    def step(self) -> None:
        rates, least = self.get_last_lr(), self.eta_min
        if added := rates[len(self.base_lrs) :]:  # by add_param_group
            self.base_lrs += tuple(added)
        before, now = self._height(self.last_epoch), self._height(self.last_epoch + 1)
        is_turning = before == 0  # the rates at the bottom no longer tell how high the top is
        ratio = now / _either(is_turning, 1.0, before)
        self._advance(
            [
                _either(is_turning, lr + (top - least) * now / 2, ratio * (lr - least) + least)
                for lr, top in zip(rates, self.base_lrs, strict=True)
            ]
        )

    def _height(self, epoch: int) -> Any:
        return 1 + np.cos(math.pi * epoch / self.T_max).item()


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when more than `patience` steps have brought no gain."""

    mode: str
    factor: float
    patience: int
    threshold: float
    threshold_mode: str
    cooldown: int
    min_lr: float | tuple[float, ...]
    eps: float

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | list[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        gain = {"mode": mode, "threshold": threshold, "threshold_mode": threshold_mode}
        cut = {"factor": factor, "min_lr": min_lr, "eps": eps}
        super().__init__(optimizer, patience=patience, cooldown=cooldown, **gain, **cut)
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Any) -> None:
        """Take the latest loss, or with `mode="max"` the latest score."""
        score = plain(metrics)
        score = score.item() if getattr(score, "size", 0) == 1 else score
        if not isinstance(score, Real):
            raise TypeError(f"step takes one number, such as a loss, not {metrics!r:.60}")
        is_better, is_cooling = self._is_better(score), self.cooldown_counter > 0
        bad = _either(is_better | is_cooling, 0, self.num_bad_epochs + 1)
        is_due, rates = bad > self.patience, []
        floors, now = self._checked("min_lr", self.min_lr), self.get_last_lr()
        for i, lr in enumerate(now):
            lower = np.maximum(lr * self.factor, floors[i] if np.ndim(floors) else floors)
            rates.append(_either(is_due & (lr - lower > self.eps), lower, lr))
        self._advance(
            rates,
            best=_either(is_better, score, self.best),
            num_bad_epochs=_either(is_due, 0, bad),
            cooldown_counter=_either(is_due, self.cooldown, self.cooldown_counter - is_cooling),
        )

    def _is_better(self, score: Any) -> Any:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return score < bar if self.mode == "min" else score > bar


def _either(condition: Any, yes: Any, no: Any) -> Any:
    return np.where(condition, yes, no).item()


def require_schedule_of(optimizer: Any, scheduler: Any) -> None:
    if not isinstance(scheduler, LRScheduler):
        raise TypeError(f"scheduler must come from optim.lr_scheduler, not {scheduler!r:.60}")
    if scheduler.optimizer is not optimizer:
        raise ValueError("the scheduler belongs to another optimizer: pass scheduler.optimizer")
