"""Losses. They match outputs to targets row by row, and never broadcast one against the other."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from minigrad.core.arrays import as_array, plain, surely_all
from minigrad.core.primitive import Boxed
from minigrad.engine.batches.batch import innermost
from minigrad.engine.readings import read_as
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import enter
from minigrad.engine.walks import maker_of
from minigrad.nn.arguments import finite
from minigrad.rules.activations import log_softmax, sigmoid, softmax_op, softplus
from minigrad.rules.joining import stack
from minigrad.rules.layers import huber, mean_cross_entropy


def squared_error(out: Any, target: Any, *, sample_weight: Any = None) -> Tensor:
    """Return ½ Σ (target − out)², the E of the delta rule. Each row counts by its weight.

    >>> squared_error([1.0, 2.0], [0.0, 0.0]).item()
    2.5
    """
    o, d = _paired("squared_error", out, target)
    if sample_weight is None:
        return 0.5 * _sum_of_squares(out, o, d)
    return 0.5 * _weighted((o - d) ** 2, _by_row("squared_error", sample_weight, o)).sum()


def mse_loss(out: Any, target: Any, *, sample_weight: Any = None) -> Tensor:
    """Return the mean of (target − out)² over all entries. Each row counts by its weight.

    >>> mse_loss([[1.0], [3.0]], [0.0, 0.0]).item()
    5.0
    """
    o, d = _paired("mse_loss", out, target)
    if sample_weight is None:
        return _sum_of_squares(out, o, d) / math.prod(o.shape)
    return _mean("mse_loss", (o - d) ** 2, sample_weight)


def l1_loss(out: Any, target: Any, *, sample_weight: Any = None) -> Tensor:
    """Return the mean of |target − out| over all entries. Each row counts by its weight.

    >>> l1_loss([1.0, -3.0], [0.0, 0.0]).item()
    2.0
    """
    o, d = _paired("l1_loss", out, target)
    return _mean("l1_loss", abs(o - d), sample_weight)


def huber_loss(out: Any, target: Any, *, delta: float = 1.0, sample_weight: Any = None) -> Tensor:
    """Return the mean of ½r² for errors r within ±delta, and of delta·(|r| − ½delta) beyond.

    >>> huber_loss([1.0, -3.0], [0.0, 0.0]).item()
    1.5
    """
    o, d = _paired("huber_loss", out, target)
    return _mean("huber_loss", huber(o - d, delta=finite("delta", delta, 0)), sample_weight)


def _mean(loss: str, errors: Tensor, sample_weight: Any) -> Tensor:
    if sample_weight is None:
        return errors.mean()
    return _weighted_mean(loss, errors, _by_row(loss, sample_weight, errors))


def _sum_of_squares(given: Any, out: Tensor, target: Tensor) -> Tensor:
    if not isinstance(given, list | tuple) or not all(
        isinstance(o, Tensor) and not o.ndim for o in given
    ):
        difference: Tensor = out - target
        return (difference**2).sum()
    # A network of numbers stays one, so that its chain rule can be written out.
    squares = [
        (o - d.named(f"d_{k}")) ** 2 for k, (o, d) in enumerate(zip(given, target, strict=True), 1)
    ]
    total: Tensor = sum(squares[1:], squares[0])
    return total


def binary_cross_entropy_with_logits(
    logits: Any, target: Any, *, class_weight: Any = None, sample_weight: Any = None
) -> Tensor:
    """Return the mean cross-entropy of sigmoid(logits) against targets between 0 and 1.

    The mean is weighted by the rows' weights, and by those of the classes 0 and 1.

    >>> round(binary_cross_entropy_with_logits([0.0], [1]).item(), 4)
    0.6931
    """
    name = "binary_cross_entropy_with_logits"
    z, d = _paired(name, _logits(name, logits), target)
    _require(name, "target", plain(d), (d >= 0) & (d <= 1), "between 0 and 1")
    if class_weight is None and sample_weight is None:
        mean = (_weighted(softplus(-z), d) + _weighted(softplus(z), 1 - d)).mean()
        return read_as(mean, "binary_cross_entropy", z, d)
    rows = 1 if sample_weight is None else _by_row(name, sample_weight, z)
    no, yes = (1, 1) if class_weight is None else _weights(name, "class_weight", class_weight, 2, z)
    weights = stack([rows * yes * d, rows * no * (1 - d)])
    return _weighted_mean(name, softplus(stack([-z, z])), weights)


def cross_entropy(
    logits: Any, labels: Any, *, class_weight: Any = None, sample_weight: Any = None
) -> Tensor:
    """Return the mean of −log softmax(logits)[label], with the classes along the last axis.

    The mean is weighted by the rows' weights, and by those of their classes.

    >>> round(cross_entropy([[0.0, 0.0], [0.0, 800.0]], [0, 1]).item(), 4)
    0.3466
    """
    z = _logits("cross_entropy", logits)
    if type(labels) is not np.ndarray or labels.dtype.kind != "i":
        labels = labels if isinstance(labels := plain(labels), Boxed) else enter(labels)
    shape = z.shape
    if not shape or shape[-1] < 2 or 0 in shape:
        raise ValueError(
            f"cross_entropy needs logits for at least one sample and two classes, not shape "
            f"{shape}. For a single output unit, use binary_cross_entropy_with_logits."
        )
    rows, classes = shape[:-1], shape[-1]
    if labels.shape != rows and labels.shape != (*rows, 1):
        raise ValueError(
            f"cross_entropy: logits of shape {shape} need labels of shape {rows}, one class number "
            f"each, but got {labels.shape}. For one-hot rows, pass labels.argmax(axis=-1)."
        )
    is_batch = z.stays_boxed or isinstance(labels, Boxed)  # of `vmap`
    if class_weight is None and sample_weight is None and not is_batch:
        z = z if len(shape) == 2 else z.reshape(-1, classes)
        try:
            return mean_cross_entropy(z, labels.ravel())
        except (TypeError, ValueError):  # the labels are floats, or out of range
            return mean_cross_entropy(z, _class_numbers(labels.ravel(), classes))
    name, labels = "cross_entropy", _class_numbers(labels, classes).reshape(*rows, 1)
    logs: Any = log_softmax(z)
    if is_batch:
        errors = -np.where(np.arange(classes) == labels, logs, 0).sum(-1, keepdims=True)
    else:
        errors = -np.take_along_axis(logs, labels, -1)
    weights = (
        np.ones((), z.dtype) if sample_weight is None else _by_row(name, sample_weight, errors)
    )
    if class_weight is not None:
        weights = weights * np.take(
            _weights(name, "class_weight", class_weight, classes, z), labels
        )
    return _weighted_mean(name, errors, weights)


def _class_numbers(labels: Any, classes: int) -> Any:
    known = (labels >= 0) & (labels < classes) & (labels == np.floor(labels))
    _require("cross_entropy", "label", labels, known, f"a whole number from 0 to {classes - 1}")
    return labels.astype(np.intp)


def _weights(loss: str, what: str, weights: Any, count: int, like: Tensor) -> Any:
    if what == "class_weight" and hasattr(weights, "keys"):  # a dict, or a pandas Series
        weights = listed_by_class(dict(weights), count)
    weights = enter(weights, like.dtype)
    if weights.shape not in ((count,), (count, 1)):
        raise ValueError(f"{loss}: {what} must hold {count} numbers, not shape {weights.shape}")
    _require(loss, what, weights, (weights >= 0) & (weights < np.inf), "finite and at least 0")
    return weights.ravel()


def listed_by_class(weights: Mapping[Any, float], count: int) -> list[float]:
    """Turn {class number: weight} into a list. A class that is left out has the weight 1."""
    if unknown := [key for key in weights if key not in range(count)]:
        raise ValueError(f"class_weight names {unknown}, but the classes are 0 to {count - 1}")
    return [weights.get(k, 1) for k in range(count)]


def _by_row(loss: str, weights: Any, like: Tensor) -> Any:
    rows = like.shape[0] if like.ndim else 1
    return _weights(loss, "sample_weight", weights, rows, like).reshape(-1, *[1] * (like.ndim - 1))


def _weighted_mean(loss: str, errors: Any, weights: Any) -> Tensor:
    total = np.broadcast_to(weights, np.broadcast_shapes(weights.shape, errors.shape)).sum()
    if not total > 0:
        raise ValueError(f"{loss}: all weights are 0")
    mean: Tensor = _weighted(errors, weights).sum() / total
    return mean


def _weighted(errors: Any, weights: Any) -> Tensor:
    """An entry with the weight 0 does not count, even if it is NaN or infinite."""
    if not surely_all(is_finite := np.isfinite(plain(errors))):
        errors = np.where(is_finite | (weights != 0), errors, 0)
    product: Tensor = weights * errors
    return product


def _tensor(x: Any) -> Tensor:
    """Return `x` as a tensor of floats. A list may hold tensors, as a network of scalars gives."""
    if isinstance(x, list | tuple):
        x = as_array(x)
    tensor = cast(Tensor, x) if isinstance(x, Boxed) else Tensor(x)
    return tensor if tensor.dtype.kind in "fc" else tensor.astype(np.float64)


def _paired(loss: str, out: Any, target: Any) -> tuple[Tensor, Tensor]:
    out, target = _tensor(out), _tensor(target)
    if target.shape != out.shape:
        if (*target.shape, 1) != out.shape and target.shape != (*out.shape, 1):
            raise ValueError(
                f"{loss}: outputs of shape {out.shape} do not match targets of shape {target.shape}"
            )
        target = target.reshape(out.shape)
    if 0 in out.shape:
        raise ValueError(f"{loss}: there are no samples (shape {out.shape})")
    if target.dtype != out.dtype and not target.requires_grad:
        target = target.astype(out.dtype)
    return out, target


def _logits(loss: str, x: Any) -> Tensor:
    logits = _tensor(x)
    node = getattr(innermost(logits), "node", None)
    maker = node and maker_of(node.primitive, node.parents)
    if maker is sigmoid or maker is softmax_op:
        raise ValueError(
            f"{loss} takes logits, but got the result of {maker.name}, and would squash it "
            "again. Leave that activation out; for a BPNetwork, pass net.logits(x)."
        )
    return logits


def _require(loss: str, what: str, values: Any, good: Any, rule: str) -> None:
    if not np.all(good):
        at = int(np.argmin(good))
        raise ValueError(f"{loss}: {what} {np.ravel(values)[at]} (at position {at}) is not {rule}")
