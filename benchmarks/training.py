"""One training step of a BP network. Peers are imported in their own processes only."""

from functools import partial
from itertools import cycle, pairwise
from typing import Any

import numpy as np

from benchmarks.harness import Case, Step

LR = 0.01


def problem(sizes: tuple[int, int, int], batch: int) -> tuple[list[Any], list[Any]]:
    """Return the starting weights, and batches to take in turn."""
    rng = np.random.default_rng(0)
    weights = []
    for n, m in pairwise(sizes):
        weights += [rng.uniform(-1, 1, shape).astype("f4") / n**0.5 for shape in ((m, n), (m,))]
    batches = [
        (rng.random((batch, sizes[0]), "f4"), rng.integers(sizes[-1], size=batch)) for _ in range(8)
    ]
    return weights, batches


def _framework_step(
    optim: Any, loss: Any, model: Any, batches: list[Any], wrap: Any = None
) -> Step:
    optimizer, stream = optim.SGD(model.parameters(), lr=LR), cycle(batches)

    def step(x: Any, labels: Any) -> Any:
        optimizer.zero_grad()
        error = loss(model(x), labels)
        error.backward()
        optimizer.step()
        return error.item()

    run = wrap(step) if wrap else step
    return lambda: run(*next(stream))


def _model(nn: Any, sizes: tuple[int, int, int]) -> Any:
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:]))


def with_minigrad(sizes: tuple[int, int, int], batch: int, wrap: Any = None) -> Step:
    from minigrad import nn, optim

    weights, batches = problem(sizes, batch)
    model = _model(nn, sizes).astype(np.float32)
    model.load_state_dict(dict(zip(model.state_dict(), weights, strict=True)))
    return _framework_step(optim, nn.cross_entropy, model, batches, wrap)


def with_torch(sizes: tuple[int, int, int], batch: int) -> Step:
    import torch
    from torch import nn, optim

    weights, batches = problem(sizes, batch)
    model = _model(nn, sizes)
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.tensor, weights), strict=True)))
    batches = [(torch.tensor(x), torch.tensor(labels)) for x, labels in batches]
    return _framework_step(optim, nn.functional.cross_entropy, model, batches)


def by_hand(sizes: tuple[int, int, int], batch: int) -> Step:
    """Back-propagation in NumPy, in place wherever it can be, with no checks."""
    weights, batches = problem(sizes, batch)
    w1, b1, w2, b2 = weights
    rows, stream = np.arange(batch), cycle(batches)

    def step() -> Any:
        x, labels = next(stream)
        h = x @ w1.T
        h += b1
        np.maximum(h, 0, out=h)
        z = h @ w2.T
        z += b2
        z -= z.max(axis=1, keepdims=True)
        delta = np.exp(z)
        total = delta.sum(axis=1, keepdims=True)
        error = (np.log(total).sum() - z[rows, labels].sum()) / batch
        delta /= total
        delta[rows, labels] -= 1
        delta *= LR / batch
        hidden_delta = delta @ w2
        hidden_delta *= h > 0
        changes = hidden_delta.T @ x, hidden_delta.sum(axis=0), delta.T @ h, delta.sum(axis=0)
        for weight, change in zip(weights, changes, strict=True):
            weight -= change
        return error

    return step


def scalar_step(number: Any, wrap: Any = None) -> Step:
    """The same program for both engines: a 2-16-16-1 network, one number at a time."""
    rng = np.random.default_rng(0)
    layers = [
        [[number(w) for w in unit] for unit in rng.uniform(-0.5, 0.5, (m, n + 1)).tolist()]
        for n, m in pairwise((2, 16, 16, 1))
    ]
    weights = [w for layer in layers for unit in layer for w in unit]
    samples = rng.uniform(-1, 1, (20, 3)).tolist()

    def step() -> Any:
        error = 0
        for *x, target in samples:
            for layer in layers:
                x = [sum((w * xi for w, xi in zip(ws, x, strict=True)), b) for b, *ws in layer]
                if layer is not layers[-1]:
                    x = [net.relu() for net in x]
            error = error + (x[0] - target) ** 2
        for w in weights:
            w.grad = 0 if number.__name__ == "Value" else None
        error.backward()
        return [error.data, weights[0].grad, weights[-1].grad]

    return wrap(step) if wrap else step


def scalars_with_minigrad() -> Step:
    from minigrad import scalar

    return scalar_step(scalar)


def scalars_with_micrograd() -> Step:
    from micrograd.engine import Value

    return scalar_step(Value)


def _case(sizes: tuple[int, int, int], batch: int, peer: str, target: float) -> Case:
    builders = {"minigrad": with_minigrad, "PyTorch": with_torch, "by hand": by_hand}
    contenders: Any = {name: partial(build, sizes, batch) for name, build in builders.items()}
    return Case(f"step of {'-'.join(map(str, sizes))}, batch {batch}", contenders, peer, target)


CASES = [
    _case((4, 5, 3), 32, "PyTorch", 0.4),
    _case((784, 256, 10), 128, "PyTorch", 1.15),
    _case((1024, 1024, 10), 512, "by hand", 1.2),
    Case(
        "2-16-16-1 from scalars, 20 samples, forward and backward",
        {"minigrad": scalars_with_minigrad, "micrograd": scalars_with_micrograd},
        "micrograd",
        0.4,
    ),
]
