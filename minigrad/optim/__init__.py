"""Optimizers and schedules, with PyTorch's argument names and update formulas."""

from minigrad.migration.formats import publish as _publish
from minigrad.optim import lr_scheduler
from minigrad.optim.clipping import clip_grad_norm_, clip_grad_value_
from minigrad.optim.optimizers import SGD, Adam, AdamW, Optimizer, RMSprop

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "clip_grad_norm_",
    "clip_grad_value_",
    "lr_scheduler",
]

_publish(__name__, (globals()[name] for name in __all__))
