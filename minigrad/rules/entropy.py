"""Softmax cross-entropy as one op, whose slope is the textbook's softmax − target."""

from typing import Any

import numpy as np

from minigrad.rules.activations import log_softmax_op, softmax_op
from minigrad.rules.primitive import Primitive


def _forward(logits: Any, one_hot: Any) -> Any:
    picked = log_softmax_op.forward(logits, -1)[one_hot]
    return 0 - np.add.reduce(picked) / len(picked)


def _rule(g: Any, out: Any, logits: Any, one_hot: Any) -> Any:
    samples = logits.size // logits.shape[-1]
    return (softmax_op(logits, axis=-1) - one_hot) * (g / samples)


mean_cross_entropy = Primitive("cross_entropy", _forward, _rule, None)
