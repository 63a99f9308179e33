"""The record of a training run."""

from dataclasses import dataclass, field

from minigrad.migration.formats import Stored


@dataclass(repr=False)
class History(Stored):
    """The loss on all training and validation rows after each epoch, and why training stopped.

    `reason` is "epochs", "goal", "patience", "callback", "interrupted", "diverged" or "converged".
    """

    __module__ = "minigrad"

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    reason: str = "running"
    best_epoch: int | None = None  # counted from 1; set if that epoch's weights were restored
    unit: str = "epoch"

    @property
    def epochs(self) -> int:
        return len(self.loss)

    def __repr__(self) -> str:
        parts = [f"{self.epochs} {self.unit}s", f"reason={self.reason!r}"]
        if self.best_epoch is not None:
            parts.append(f"best_epoch={self.best_epoch}")
        for name, losses in ("loss", self.loss), ("val_loss", self.val_loss):
            if losses and self.best_epoch != 0:
                parts.append(f"{name}={losses[(self.best_epoch or 0) - 1]:.4g}")
        return f"History({', '.join(parts)})"
