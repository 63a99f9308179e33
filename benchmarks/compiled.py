"""Compiled steps, beside hand-written code, PyTorch, JAX's jit and micrograd."""

import math
import time
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from benchmarks import training
from benchmarks.harness import Case, Step

PATTERNS = [
    ([1.0, 2.0, 5.0], 0.0),
    ([1.0, 3.0, 4.0], 1.0),
    ([1.0, 6.0, 2.0], 1.0),
    ([1.0, 5.0, 1.0], 0.0),
    ([1.0, 8.0, 4.0], 1.0),
]
RATE = MOMENTUM = 0.1


def natively(step: Any, backend: str = "native") -> Any:
    import minigrad

    return minigrad.compile(step, backend=backend)


_on_numpy = partial(natively, backend="numpy")


def with_jax(sizes: tuple[int, int, int], batch: int) -> Step:
    import jax

    weights, batches = jax.tree.map(jax.numpy.asarray, training.problem(sizes, batch))
    stream = cycle(batches)

    def loss(weights: Any, x: Any, labels: Any) -> Any:
        w1, b1, w2, b2 = weights
        logs = jax.nn.log_softmax(jax.nn.relu(x @ w1.T + b1) @ w2.T + b2)
        return -jax.numpy.take_along_axis(logs, labels[:, None], 1).mean()

    @partial(jax.jit, donate_argnums=0)
    def update(weights: Any, x: Any, labels: Any) -> Any:
        error, grads = jax.value_and_grad(loss)(weights, x, labels)
        return error, [w - training.LR * g for w, g in zip(weights, grads, strict=True)]

    def step() -> Any:
        error, weights[:] = update(weights, *next(stream))
        return float(error)

    return step


def scalars() -> Step:
    from minigrad import scalar

    return training.scalar_step(scalar, natively)


def starting_weights() -> list[list[float]]:
    """Three hidden units and the output unit, each with three weights."""
    return np.random.default_rng(0).uniform(-0.2, 0.2, (4, 3)).tolist()


def _epochs(update: Any, wrap_epoch: Any = None) -> Step:
    def epoch() -> Any:
        error = 0.0
        for x, target in PATTERNS:
            error += update(x, target)
        return error

    return wrap_epoch(epoch) if wrap_epoch else epoch


def one_step_momentum(weights: Any) -> Any:
    from minigrad import optim

    class OneStepMomentum(optim.Optimizer):
        def change(self, value: Any, grad: Any, state: dict[str, Any]) -> Any:
            before, state["c"] = state.get("c", 0), -grad
            return self.lr * state["c"] + MOMENTUM * before

    return OneStepMomentum(weights, RATE)


def patterns_with_minigrad(whole_epoch: bool) -> Step:
    import minigrad as mg

    *hidden, output = units = [[mg.scalar(w) for w in unit] for unit in starting_weights()]
    optimizer = one_step_momentum([w for unit in units for w in unit])

    def unit(weights: Any, x: Any) -> Any:
        return mg.tanh(sum(w * xi for w, xi in zip(weights, x, strict=True)))

    def update(x: Any, target: Any) -> Any:
        error = 0.5 * (target - unit(output, [unit(weights, x) for weights in hidden])) ** 2
        error.backward()
        optimizer.step()
        return error.item()

    return _epochs(update, natively) if whole_epoch else _epochs(natively(update))


def patterns_with_lists() -> Step:
    *v, w = starting_weights()
    last_v, last_w = [[0.0] * 3 for _ in range(3)], [0.0] * 3

    def update(x: Any, target: Any) -> Any:
        y, net = [0.0] * 3, 0.0
        for j in range(3):
            total = 0.0
            for i in range(3):
                total += v[j][i] * x[i]
            y[j] = math.tanh(total)
            net += w[j] * y[j]
        o = math.tanh(net)
        delta = (target - o) * (1 - o * o)
        for j in range(3):
            hidden_delta = delta * w[j] * (1 - y[j] * y[j])
            change = delta * y[j]
            w[j] += RATE * change + MOMENTUM * last_w[j]
            last_w[j] = change
            for i in range(3):
                change = hidden_delta * x[i]
                v[j][i] += RATE * change + MOMENTUM * last_v[j][i]
                last_v[j][i] = change
        return 0.5 * (target - o) ** 2

    return _epochs(update)


def _network(sizes: tuple[int, int, int], batch: int, peer: str, target: float) -> Case:
    builders: Any = {
        "minigrad": partial(training.with_minigrad, wrap=natively),
        "on NumPy": partial(training.with_minigrad, wrap=_on_numpy),
        "PyTorch": training.with_torch,
        "JAX jit": with_jax,
        "by hand": training.by_hand,
    }
    contenders: Any = {name: partial(build, sizes, batch) for name, build in builders.items()}
    return Case(f"compiled {'-'.join(map(str, sizes))}, batch {batch}", contenders, peer, target)


def _patterns(title: str, whole_epoch: bool) -> Case:
    contenders: Any = {
        "minigrad": partial(patterns_with_minigrad, whole_epoch),
        "lists": patterns_with_lists,
    }
    return Case(f"compiled five patterns from scalars, {title}", contenders, "lists", 1.5)


CASES = [
    _network((4, 5, 3), 32, "JAX jit", 0.3),
    _network((784, 256, 10), 128, "JAX jit", 0.9),
    _network((1024, 1024, 10), 512, "JAX jit", 0.9),
    Case(
        "compiled 2-16-16-1 from scalars, 20 samples",
        {"minigrad": scalars, "micrograd": training.scalars_with_micrograd},
        "micrograd",
        0.03,
    ),
    _patterns("an epoch in one call", True),
    _patterns("a call for each update", False),
]


def compile_times() -> str:
    import minigrad as mg

    def first_calls(step: Any, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        return time.perf_counter() - start

    def chain(length: int) -> Any:
        def f(x: Any) -> Any:
            for _ in range(length // 2):
                x = np.sin(x) + 1
            return x

        return partial(_on_numpy(mg.grad(f)), 1.0)

    small = np.median(
        [first_calls(training.with_minigrad((4, 5, 3), 32, _on_numpy), 3) for _ in range(5)]
    )
    short, long = (first_calls(chain(length), 1) for length in (5_000, 50_000))
    return f"4-5-3: {small * 1e3:.0f} ms; 5,000 and 50,000 ops: {short:.2f} s and {long:.2f} s"


MEASURES = {"compiled: the time of the first calls": compile_times}
