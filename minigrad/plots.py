"""The usual plots of a trained model. Each draws on `ax`, or on a new figure, and returns it."""

import re
from itertools import product
from typing import Any

import numpy as np

from minigrad import metrics
from minigrad.extras import extra

with extra("plot", "matplotlib"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator

    from minigrad.fonts import ChineseFigure, show_chinese

__all__ = [
    "confusion_matrix",
    "loss_curve",
    "predicted_vs_true",
    "roc_curve",
    "sensitivity",
    "show_chinese",
]

_GUIDE: dict[str, Any] = {"color": "0.5", "linestyle": "--", "linewidth": 1}
_MOST_COUNTS = 20  # classes; a larger matrix has no room for its numbers
_MOST_BARS = 20
_DIRECTIONS = {"more raises it": "tab:orange", "more lowers it": "tab:blue", "category": "0.7"}


def loss_curve(history: Any, ax: Axes | None = None) -> Axes:
    """Plot a History's training and validation loss, and mark the weights that were restored."""
    ax, steps = _axes(ax), np.arange(1, len(history.loss) + 1)
    marker = "o" if len(steps) < 10 else None
    ax.plot(steps, history.loss, marker=marker, label="training")
    if history.val_loss:
        ax.plot(steps, history.val_loss, marker=marker, label="validation")
    if history.best_epoch is not None:
        ax.axvline(history.best_epoch, label=f"kept: {history.unit} {history.best_epoch}", **_GUIDE)
    losses = [*history.loss, *history.val_loss]
    if losses and max(losses) > 30 * min(losses) > 0:
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel=history.unit, ylabel="loss", title="Loss")
    ax.legend()
    return _finished(ax)


def confusion_matrix(
    y_true: Any, y_pred: Any, labels: Any = None, ax: Axes | None = None, *, names: Any = None
) -> Axes:
    """Plot the counts of true against predicted classes. `names` are shown in place of `labels`."""
    counts = metrics.confusion_matrix(y_true, y_pred, labels)
    labels = metrics.classes_of(y_true, y_pred) if labels is None else labels
    names, ax = _names(labels, names), _axes(ax)
    image = ax.imshow(counts, cmap="Blues", vmin=0)
    ticks = range(0, len(names), 1 + len(names) // 40)
    is_long = max(map(len, names)) * len(ticks) > 36
    slant: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
    ax.set_xticks(ticks, names[:: ticks.step], **slant)
    ax.set_yticks(ticks, names[:: ticks.step])
    if len(names) > _MOST_COUNTS:
        ax.figure.colorbar(image, ax=ax, label="samples")
    else:
        for i, j in product(range(len(names)), repeat=2):
            color = "white" if counts[i, j] > counts.max() / 2 else "black"
            ax.text(j, i, str(counts[i, j]), ha="center", va="center", color=color)
    title = f"Confusion matrix, accuracy {counts.trace() / counts.sum():.3f}"
    ax.set(xlabel="predicted class", ylabel="true class", title=title)
    return _finished(ax)


def roc_curve(
    y_true: Any, scores: Any, labels: Any = None, ax: Axes | None = None, *, names: Any = None
) -> Axes:
    """Plot the ROC curve with its AUC; for several classes, that of each against the rest."""
    curves, ax = metrics.roc_curves(y_true, scores, labels), _axes(ax)
    names = _names(metrics.classes_of(y_true) if labels is None else labels, names)[-len(curves) :]
    lines, texts = [], []
    for k, (name, (false, true, _)) in enumerate(zip(names, curves.values(), strict=True)):
        # Good curves coincide. Dashes of different lengths keep them all visible.
        lines += ax.plot(false, true, linestyle=["-", (0, (5, 3)), (0, (1.5, 2))][k % 3], lw=2)
        texts.append(f"{name} (AUC {np.trapezoid(true, false):.3f})")
        lines[-1].set_label(texts[-1])
    lines += ax.plot([0, 1], [0, 1], label="chance", **_GUIDE)
    ax.set(xlabel="false positive rate", ylabel="true positive rate", title="ROC", aspect="equal")
    ax.legend(lines, [*texts, "chance"], loc="lower right")
    return _finished(ax)


def predicted_vs_true(
    y_true: Any, y_pred: Any, ax: Axes | None = None, *, interval: Any = None
) -> Axes:
    """Plot each prediction against its true value, with the line on which they are equal.

    `interval` has a low and a high end for each row of one target, as from `predict_interval`.
    """
    y, p = (x.reshape(len(x), -1) for x in metrics.paired(y_true, y_pred))
    names = getattr(y_true, "columns", [f"target {k}" for k in range(y.shape[1])])
    labels = list(map(_as_text, names)) if y.shape[1] > 1 else ["samples"]
    ax = _axes(ax)
    shown: list[Any] = [
        ax.scatter(y[:, k], p[:, k], s=16, alpha=0.6, linewidths=0, label=label)
        for k, label in enumerate(labels)
    ]
    if interval is not None:
        label = _as_text(f"intervals, covering {metrics.coverage(y_true, interval):.1%}")
        low, high = np.asarray(interval).T
        shown += [ax.vlines(y[:, 0], low, high, color="0.8", lw=0.8, zorder=0, label=label)]
    ends = [min(y.min(), p.min()), max(y.max(), p.max())]
    shown += ax.plot(ends, ends, label="predicted = true", **_GUIDE)
    score = f", R² {metrics.r2(y, p):.3f}" if np.ptp(y, axis=0).all() else ""
    name = getattr(y_true, "name", None)
    name = f" {_as_text(name)}" if isinstance(name, str) else ""
    ax.set(xlabel=f"true{name}", ylabel=f"predicted{name}", aspect="equal")
    ax.set_title(f"Predicted against true{score}")
    ax.legend(handles=shown, loc="upper left")
    return _finished(ax)


def sensitivity(model: Any, X: Any, output: Any = None, ax: Axes | None = None) -> Axes:
    """Plot which inputs matter to a fitted estimator, or to one `output`, around the rows `X`.

    A bar's length is the root mean square of slope × the input's standard deviation, which is in
    the prediction's units for every input. Its colours divide it as rising and falling slopes do.
    """
    slopes = model.sensitivity(X, reach=1)  # ripples would make an idle input seem to matter
    outputs, inputs = slopes.attrs["outputs"], len(slopes.attrs["spread"])
    output = outputs[0] if output is None and len(outputs) == 1 else output
    if output not in outputs:
        raise ValueError(f"plot one of the outputs {outputs}, as with output={outputs[0]!r}")
    bars = _bars(slopes[output] if len(outputs) > 1 else slopes).sort_values(
        "size", ascending=False, kind="stable"
    )[:_MOST_BARS]
    is_new, ax, places = ax is None, _axes(ax), range(len(bars))
    ends = np.zeros(len(bars))
    for label, color in _DIRECTIONS.items():
        widths = bars[label].to_numpy()
        drawn = ax.barh(places, widths, 0.7, ends, color=color, label=label if widths.any() else "")
        ends = ends + widths
    ax.bar_label(drawn, [f"{float(f'{size:.3g}'):g}" for size in ends], padding=3)
    ax.set_yticks(places, [_as_text(" ".join(str(name).split())) for name in bars.index])
    ax.set(xlim=(0, 1.2 * ends.max() or 1), ylim=(len(bars) - 0.4, -0.6))
    ax.set_title(f"Which inputs matter for predicting {_as_text(output)}")
    ax.set_ylabel(f"top {len(bars)} of {inputs} inputs" if len(bars) < inputs else "")
    ax.set_xlabel("change in prediction per standard deviation of input (RMS)")
    if ends.any():
        ax.legend(loc="best")
    _finished(ax)
    if is_new:  # with room for every name
        width = max(name.get_window_extent().width for name in ax.get_yticklabels()) / ax.figure.dpi
        pyplot.gcf().set_size_inches(5.5 + width, 1.8 + 0.25 * len(bars))
    return ax


def _bars(slopes: Any) -> Any:
    """Return a frame with each input's size, and its part in each of the directions."""
    effects = slopes * [slopes.attrs["spread"][name] for name in slopes]
    size = np.sqrt((effects**2).mean()).fillna(0)
    rising = (effects.clip(lower=0).sum() / effects.abs().sum()).fillna(0)
    is_number = ~slopes.columns.isin(slopes.attrs["categorical"])
    shares = rising * is_number, (1 - rising) * is_number, ~is_number
    parts = {label: size * share for label, share in zip(_DIRECTIONS, shares, strict=True)}
    return size.to_frame("size").assign(**parts)


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained", FigureClass=ChineseFigure)[1] if ax is None else ax


def _finished(ax: Axes) -> Axes:
    show_chinese(ax.figure)
    return ax


def _names(labels: Any, names: Any) -> list[str]:
    if names is not None and len(names) != len(labels):
        raise ValueError(
            f"there are {len(names)} names for {len(labels)} classes: pass labels= too"
        )
    return [_as_text(name) for name in (labels if names is None else names)]


def _as_text(name: Any) -> str:
    """Escape what matplotlib, or LaTeX if that sets the text, would read as a formula."""
    if pyplot.rcParams["text.usetex"]:
        return re.sub(
            r"[$_%&#{}^~\\]", lambda sign: rf"{{\ttfamily\char{ord(sign[0])}}}", str(name)
        )
    return str(name).replace("$", r"\$") if pyplot.rcParams["text.parse_math"] else str(name)
