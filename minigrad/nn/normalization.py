"""Scaling each channel by the statistics of a batch."""

from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.engine.batches.batch import Levels
from minigrad.engine.readings import read_as
from minigrad.limits import require_room
from minigrad.nn.arguments import finite, misfit, one_array, probability, size
from minigrad.nn.module import Module, Parameter, heading
from minigrad.rules.shapes import floats, steady_sum


class _BatchNorm(Module):
    _shapes: tuple[tuple[str, ...], ...]  # the axes that may follow N and C
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        n = self.num_features = size("num_features", num_features)
        self.eps, self.affine = finite("eps", eps, 0), affine
        self.momentum = None if momentum is None else probability("momentum", momentum)
        self.track_running_stats = track_running_stats
        require_room(f"{type(self).__name__}({n})", 4 * n)
        self.weight = Parameter(np.ones(n), name="weight") if affine else None
        self.bias = Parameter(np.zeros(n), name="bias") if affine else None
        starts = {"running_mean": np.zeros(n), "running_var": np.ones(n), "num_batches_tracked": 0}
        for name, start in starts.items():
            self.register_buffer(name, start if track_running_stats else None)

    def forward(self, x: Any) -> Any:
        x, n = floats(one_array(self, x)), self.num_features
        uses_batch = self.training or self.running_mean is None
        is_one_sample = not uses_batch and x.ndim == 1 + len(self._shapes[0])
        sample = x.shape if is_one_sample else x.shape[1:]
        if sample[:1] != (n,) or len(sample) - 1 not in map(len, self._shapes):
            shapes = (f"({', '.join(['N', str(n), *rest])})" for rest in self._shapes)
            raise misfit(self, " or ".join(shapes), x)

        def by_channel(values: Any) -> Any:
            return values.reshape(n, *[1] * (len(sample) - 1)) if sample[1:] else values

        if uses_batch:
            axes, count = (0, *range(2, x.ndim)), x.size // n
            if count < 2:
                raise ValueError(
                    f"{heading(self)} needs more than one value per channel for a batch's "
                    f"statistics, but got shape {x.shape}. Use a larger batch"
                    + ", or call .eval() to predict"
                    * (self.running_mean is not None)
                )
            centred = x - by_channel(mean := steady_sum(x, axes) / count)
            variance = steady_sum(centred**2, axes) / count
            if self.training and self.track_running_stats:
                self._track(plain(mean), plain(variance) * (count / (count - 1)))
        else:
            centred, variance = x - by_channel(self.running_mean), self.running_var
        scale = (variance + self.eps) ** -0.5
        if self.weight is None:
            return read_as(centred * by_channel(scale), "batchnorm", x)
        out = centred * by_channel(scale * self.weight) + by_channel(self.bias)
        return read_as(out, "batchnorm", x, self.weight, self.bias)

    def _track(self, mean: Any, variance: Any) -> None:
        for level in Levels().open:
            level.fail("update running statistics")  # so that `vmap` takes them in turn
        self.num_batches_tracked = self.num_batches_tracked + 1
        share = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        self.running_mean, self.running_var = (
            ((1 - share) * old + share * new).astype(old.dtype)
            for old, new in ((self.running_mean, mean), (self.running_var, variance))
        )


class BatchNorm1d(_BatchNorm):
    """Scales each channel of (N, C) or (N, C, L) to the mean 0 and the variance 1.

    `weight` and `bias` follow. Training uses the batch's statistics, and eval mode their running
    averages, in which the newest batch has the share `momentum`, or with None an equal share.

    >>> norm = BatchNorm1d(1)
    >>> norm([[1.0], [3.0]]).data.round(3).tolist(), norm.running_mean
    ([[-1.0], [1.0]], array([0.2]))
    """

    _shapes = (), ("L",)


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for images of shape (N, C, H, W)."""

    _shapes = (("H", "W"),)
