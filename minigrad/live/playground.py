"""`mg.playground`: records a model's training step, and writes the page that runs it."""

import html
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.chain.page import asset, page
from minigrad.compiler.errors import CompileError, RunEagerly
from minigrad.compiler.javascript.back_end import Script
from minigrad.compiler.program import mapped
from minigrad.compiler.stages import Place, numbers, record, stages
from minigrad.compiler.tracer import value_of
from minigrad.engine.tensor import Tensor
from minigrad.files import write_atomically
from minigrad.live.lesson import Lesson
from minigrad.live.outline import outline
from minigrad.nn import losses
from minigrad.nn.module import Module, heading
from minigrad.optim import Optimizer
from minigrad.rules.activations import sigmoid, softmax
from minigrad.training.samples import Samples, parts
from minigrad.training.trainer import Trainer

MOST_WEIGHTS, MOST_CELLS, MOST_INPUTS, MOST_OPS = 20_000, 500_000, 1024, 3000
_SQUASHES: dict[Any, Any] = {"cross_entropy": softmax, "binary_cross_entropy_with_logits": sigmoid}
_SCRIPTS = "words", "session", "network", "plots", "board", "playground"


class Playground:
    """A page, whose text is `.html`. It shows itself in notebooks."""

    def __init__(self, text: str) -> None:
        self.html = text

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page, and return the path."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"cannot save {os.fspath(path)!r}: a playground is an .html file")
        write_atomically(path, self.html.encode())
        return Path(path)

    def _repr_html_(self) -> str:
        return (
            '<iframe title="minigrad playground" sandbox="allow-scripts" '
            f'style="width: 100%; height: 900px; border: 0" srcdoc="{html.escape(self.html)}">'
            "</iframe>"
        )


def playground(
    model: Module, X: Any, y: Any, *, loss: Callable[..., Any], optimizer: Optimizer
) -> Playground:
    """Return one offline page that trains a copy of `model` live, a row at a time.

    `.save("page.html")` writes it, and a notebook shows it. The model and the optimizer stay as
    they are. Raises ValueError if the model is too large, or does what the page cannot.

    >>> from minigrad import nn, optim
    >>> net = nn.BPNetwork([2, 3, 1])
    >>> sgd = optim.SGD(net.parameters(), lr=2)
    >>> page = playground(net, [[0, 1], [1, 1]], [1, 0], loss=nn.squared_error, optimizer=sgd)
    >>> page.html[:15]
    '<!DOCTYPE html>'
    """
    trainer = Trainer(model, loss, optimizer, None)
    title = heading(model).removesuffix("()")
    names = {p: name for name, p in model.named_parameters()}
    weights, trained = [*dict.fromkeys([*names, *optimizer.params])], {*optimizer.params}
    _require(title, sum(p.size for p in weights), "weights", MOST_WEIGHTS)
    _require("X", math.prod(np.shape(X)), "numbers", MOST_CELLS)
    dtype = np.result_type(*(p.dtype for p in optimizer.params))
    (rows,) = parts(X, y, None, None, None, dtype, None)
    _require("y", rows.y.size, "numbers", MOST_CELLS)
    _require("a row of X", rows.X[0].size, "numbers", MOST_INPUTS)

    squash = _SQUASHES.get(_name(loss))
    if not squash and trainer.forward is not model:  # the user's own loss takes logits
        squash = getattr(model, "activations", [None])[-1]
    lesson = Lesson(trainer.forward, loss, optimizer, trainer.modules, weights, squash)
    if len(optimizer.param_groups) > 1 and not optimizer.lr:
        raise ValueError("the playground sets all rates by that of the first group, which is 0")
    lesson.rate_ratios = [group.lr / optimizer.lr for group in optimizer.param_groups[1:]]
    state = [(Place(p.node, "value"), p.plain()) for p in weights]
    state += [(Place(optimizer.param_groups[0], "lr"), optimizer.lr)]
    state += [(Place(module, "training"), True) for module in trainer.trainees]
    try:
        rows.X = _as_taken(lesson, rows, dtype)
        code, data = _generate(lesson, rows, state)
    except (CompileError, RunEagerly, FloatingPointError) as error:
        reason = str(error).removeprefix("the step cannot be compiled, since ")
        raise ValueError(f"the playground cannot take {title}: {reason}") from None

    data |= {
        "subject": [title, _name(loss), type(optimizer).__name__],
        "columns": [str(name) for name in getattr(X, "columns", [])],
        "weights": [
            {"name": names.get(p, p.name or "w"), "shape": p.shape, "isTrained": p in trained}
            for p in weights
        ],
        **{"X": rows.X.reshape(len(rows), -1), "y": rows.y.reshape(len(rows), -1)},
        **{"shape": rows.X.shape[1:], "takesIndices": rows.X.dtype.kind != "f"},
        "squash": _name(squash) if squash else "",
    }
    data = mapped(lambda x: (x * 1).tolist() if isinstance(x, np.ndarray) else x, data)
    scripts = [asset(f"live/{name}.js") for name in _SCRIPTS]
    body, style = asset("live/playground.html"), asset("live/playground.css")
    return Playground(page(body, data, code, *scripts, style=style))


def _name(f: Any) -> str:
    f = getattr(f, "func", f)  # of a partial
    name = getattr(f, "__name__", None) or getattr(f, "name", type(f).__name__)
    return str(name).strip("_<>").replace("lambda", "f")


def _require(what: str, count: int, unit: str, limit: int) -> None:
    if count > limit:
        raise ValueError(f"{what} has {count:,} {unit}, and a playground takes up to {limit:,}")


def _as_taken(lesson: Lesson, rows: Samples, dtype: Any) -> Any:
    """Return X as floats, unless the model takes indices. This also finds a bad label or shape."""

    def tried(X: Any) -> Any:
        for i in X.argmin() // X[0].size, X.argmax() // X[0].size:  # where a bad index would be
            traced = record(lesson.graph, [X[i : i + 1]], ([], []))
            _require("the model's forward pass", len(traced.ops), "ops", MOST_OPS)
        _, out, _ = traced.returned
        if not isinstance(out, Tensor):
            raise ValueError("the model must return one tensor")
        if getattr(lesson.loss, "func", lesson.loss) in vars(losses).values():  # these are pure
            known = np.atleast_1d(value_of(out.plain()))
            y = rows.y[: MOST_CELLS * 20 // known.size]
            lesson.loss(np.broadcast_to(known[:1], (len(y), *known.shape[1:])), y)
        return X

    try:
        return tried(rows.X.astype(dtype))
    except (TypeError, IndexError):
        if rows.X.dtype.kind == "f":
            raise
    return tried(rows.X)


def _generate(lesson: Lesson, rows: Samples, state: Any) -> tuple[str, dict[str, Any]]:
    """Return the page's code, and what it needs to know about that."""
    x, y = rows.X[:1], rows.y[:1]
    traced = record(lesson.graph, [x], [*map(list, zip(*state, strict=True))]).returned
    lesson.layers = outline(traced[0], traced[1], traced[2], lesson.weights, lesson.parts[0])
    seed = np.zeros(max(math.prod(layer["shape"]) for layer in lesson.layers))
    script, functions = Script(), []
    found = stages(lesson.train, (x, y, seed), state)
    for before, step in found:
        test = record(lesson.evaluate, (x, y), before)
        functions.append(
            f"{{\ntrain: {script.function(step, step.state)},\n"
            f"inspect: {script.function(step, step.results)},\n"
            f"evaluate: {script.function(test, test.results)},\n}}"
        )
    (_, start), _ = found[0]
    data = {"layers": lesson.layers, "start": [*map(np.ravel, numbers(start))], "work": script.work}
    return f"{script.preamble()}\nconst stages = [{', '.join(functions)}];", data
