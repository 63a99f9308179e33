"""Whole training runs, beside JAX with every loop inside `jit`. NumPy shuffles for both."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks import compiled
from benchmarks.harness import in_turns

RATE = 0.01
Run = Callable[[int], Any]  # trains from the start for so many epochs, and returns their losses


@dataclass(frozen=True)
class Job:
    sizes: tuple[int, ...]
    batch: int
    rows: int
    hidden: str = "relu"
    optimizer: str = "SGD"
    classifies: bool = True
    dtype: str = "float32"

    def __str__(self) -> str:
        loss = "cross-entropy" if self.classifies else "MSE"
        parts = self.hidden, loss, self.optimizer, self.dtype, f"{self.batch} of {self.rows} rows"
        return f"{'-'.join(map(str, self.sizes))}, {', '.join(parts)}"

    @property
    def weights(self) -> int:
        return sum((n + 1) * m for n, m in pairwise(self.sizes))

    @property
    def updates(self) -> int:
        return -(-self.rows // self.batch)

    def data(self) -> tuple[Any, Any, Any]:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(self.rows, self.sizes[0])).astype(self.dtype)
        y = np.sin(X @ rng.normal(size=(self.sizes[0], self.sizes[-1]))).astype(self.dtype)
        start = [
            (rng.uniform(-1, 1, shape) / n**0.5).astype(self.dtype)
            for n, m in pairwise(self.sizes)
            for shape in ((m, n), (m,))
        ]
        return X, y.argmax(1) if self.classifies else y, start


def with_minigrad(job: Job) -> Run:
    import minigrad as mg
    from minigrad import nn, optim

    X, y, start = job.data()

    def run(epochs: int) -> Any:
        net = nn.BPNetwork(job.sizes, job.hidden, "linear").astype(job.dtype)
        net.load_state_dict(dict(zip(net.state_dict(), start, strict=True)))
        options: Any = {"momentum": 0.9} if job.optimizer == "momentum" else {}
        optimizer = (optim.Adam if job.optimizer == "Adam" else optim.SGD)(
            net.parameters(), RATE, **options
        )
        loss = nn.cross_entropy if job.classifies else nn.mse_loss
        options = {"epochs": epochs, "batch_size": job.batch, "rng": 0, "progress": False}
        return mg.fit(net, X, y, loss=loss, optimizer=optimizer, **options).loss

    return run


def with_jax(job: Job) -> Run:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", job.dtype == "float64")
    X, y, start = jax.tree.map(jnp.asarray, job.data())
    whole, activation = job.rows // job.batch * job.batch, getattr(jax.nn, job.hidden)

    def loss(weights: Any, x: Any, target: Any) -> Any:
        for k, (w, b) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
            x = (activation(x) if k else x) @ w.T + b
        if not job.classifies:
            return jnp.mean((x - target) ** 2)
        return -jnp.sum(jax.nn.log_softmax(x) * jax.nn.one_hot(target, x.shape[1])) / len(x)

    def update(state: Any, batch: Any) -> Any:
        (weights, m, v, t), each = state, jax.tree.map
        step = jax.grad(loss)(weights, *batch)
        if job.optimizer == "momentum":
            step = m = each(lambda m, g: 0.9 * m + g, m, step)
        elif job.optimizer == "Adam":
            m = each(lambda m, g: 0.9 * m + 0.1 * g, m, step)
            v, t = each(lambda v, g: 0.999 * v + 0.001 * g * g, v, step), t + 1
            first, second = 1 - 0.9**t, 1 - 0.999**t
            step = each(lambda m, v: m / first / (jnp.sqrt(v / second) + 1e-8), m, v)
        return (each(lambda w, s: w - RATE * s, weights, step), m, v, t), None

    def epoch(state: Any, order: Any) -> Any:
        rows = order[:whole].reshape(-1, job.batch)
        state, _ = jax.lax.scan(update, state, (X[rows], y[rows]))
        if whole < job.rows:
            state, _ = update(state, (X[order[whole:]], y[order[whole:]]))
        return state, loss(state[0], X, y)

    @jax.jit
    def train(orders: Any) -> Any:
        zeros = jax.tree.map(jnp.zeros_like, start)
        return jax.lax.scan(epoch, (start, zeros, zeros, jnp.zeros((), job.dtype)), orders)[1]

    def run(epochs: int) -> Any:
        orders = np.tile(np.arange(job.rows, dtype=np.int32), (epochs, 1))
        return np.asarray(train(np.random.default_rng(0).permuted(orders, axis=1, out=orders)))

    return run


def _timer(build: Callable[[], Run], epochs: int, is_first: bool) -> Callable[[], Any]:
    """Return a function that gives the first loss, and the time for `epochs` more epochs.

    That is the difference of two runs, so that no compiling counts. Else it is the first run's.
    """
    run = build()

    def timed(count: int) -> tuple[Any, float]:
        start = time.perf_counter()
        return run(count)[:1], time.perf_counter() - start

    def difference() -> tuple[Any, float]:
        (losses, short), (_, long) = timed(epochs), timed(2 * epochs)
        return losses, long - short

    return partial(timed, epochs) if is_first else difference


def ratio(job: Job, rounds: int = 5) -> tuple[float, float]:
    """Return minigrad's seconds for each update, and their ratio to JAX's."""
    epochs = -(-max(int(4e9 / (job.weights * job.batch + 2e4)), 10_000) // job.updates)
    timers = [partial(_timer, partial(f, job), epochs, False) for f in (with_minigrad, with_jax)]
    ours, theirs = np.array(in_turns(timers, 1 + rounds))[:, 1:]
    return float(np.median(ours)) / epochs / job.updates, float(np.median(ours / theirs))


def drawn(rng: np.random.Generator, batch: int, least: int, most: int) -> Job:
    """Return a job whose number of weights lies between two bounds."""
    while True:
        hidden = np.exp(rng.uniform(1, 4.2, rng.integers(1, 4))).astype(int).tolist()
        classifies = bool(rng.integers(2))
        job = Job(
            (int(np.exp(rng.uniform(0.7, 4.2))), *hidden, int(rng.integers(1, 10)) + classifies),
            batch,
            int(np.exp(rng.uniform(5, 8))),
            str(rng.choice(["relu", "tanh", "sigmoid"])),
            str(rng.choice(["SGD", "momentum", "Adam"])),
            classifies,
            str(rng.choice(["float32", "float64"], p=[0.75, 0.25])),
        )
        if least <= job.weights <= most:
            return job


# Each group's batch sizes, least and most weights, and target.
GROUPS = {
    "batch 16 to 32, up to 500 weights": ((16, 32), 15, 500, 0.25),
    "sample by sample, up to 500 weights": ((1, 1), 15, 500, 0.5),
    "batch 64, 2,000 to 3,000 weights": ((64, 64), 2000, 3000, 0.5),
}


def seeded_networks(seed: int = 0, count: int = 8, picture: str = "fit-ratios.svg") -> str:
    from matplotlib.figure import Figure

    rng, lines, axes = np.random.default_rng(seed), [], Figure((7, 3.8), layout="tight").subplots()
    for (title, ((low, high), least, most, target)), marker in zip(
        GROUPS.items(), "os^", strict=True
    ):
        jobs = [drawn(rng, int(rng.integers(low, high + 1)), least, most) for _ in range(count)]
        seconds, ratios = zip(*map(ratio, jobs), strict=True)
        verdict = "met" if max(ratios) <= target else "MISSED"
        lines.append(
            f"{title}: median {np.median(ratios):.2f}, worst {max(ratios):.2f} × JAX, "
            f"target {target}: {verdict}"
        )
        lines += [
            f"  {r:5.2f} × {s * 1e6:6.2f} µs  {job}"
            for job, s, r in zip(jobs, seconds, ratios, strict=True)
        ]
        axes.plot([job.weights for job in jobs], ratios, marker, label=title.partition(",")[0])
    axes.axhline(1, color="grey", linewidth=1)
    axes.set(xscale="log", ylim=(0, None), xlabel="weights", ylabel="time for each update, × JAX's")
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0.92), frameon=False)
    axes.figure.savefig(picture, metadata={"Date": None})  # type: ignore[union-attr]
    return "\n  ".join(lines)


def usual_networks() -> str:
    jobs = Job((4, 5, 3), 32, 150), Job((4, 5, 3), 1, 150), Job((64, 32, 10), 64, 1797)
    return "\n  ".join(
        f"{r:.2f} × JAX, {s * 1e6:.2f} µs: {job}" for job in jobs for s, r in [ratio(job)]
    )


def first_updates() -> str:
    job = Job((4, 5, 3), 32, 150)
    timers = [
        partial(_timer, partial(f, job), 2000 // job.updates, True)
        for f in (with_minigrad, with_jax)
    ]
    ours, theirs = np.array([in_turns(timers, 1) for _ in range(5)])[..., 0].T
    return f"{np.median(ours) * 1e3:.0f} ms, {np.median(ours / theirs):.2f} × JAX, target 0.6"


def _patterns_with_minigrad() -> Run:
    import minigrad as mg
    from minigrad import nn

    *hidden, output = compiled.starting_weights()
    net = nn.Sequential(
        nn.Linear(3, 3, bias=False), nn.Tanh(), nn.Linear(3, 1, bias=False), nn.Tanh()
    )
    net.load_state_dict({"0.weight": hidden, "2.weight": [output]})
    X, y = zip(*compiled.PATTERNS, strict=True)
    options: Any = {"batch_size": 1, "shuffle": False, "progress": False, "loss": nn.squared_error}
    optimizer = compiled.one_step_momentum(net.parameters())
    return lambda epochs: [
        mg.fit(net, X, y, optimizer=optimizer, epochs=epochs, **options).loss[-1]
    ]


def _patterns_with_lists() -> Run:
    epoch = compiled.patterns_with_lists()

    def run(epochs: int) -> Any:
        for _ in range(epochs):
            epoch()
        compiled.RATE = compiled.MOMENTUM = 0.0  # so that one more epoch only measures
        return [epoch()]

    return run


def five_patterns() -> str:
    timers = [
        partial(_timer, f, 100_000, True) for f in (_patterns_with_minigrad, _patterns_with_lists)
    ]
    ours, theirs = np.array([in_turns(timers, 1) for _ in range(5)])[..., 0].T
    seconds, ratio = np.median(ours), np.median(ours / theirs)
    return f"{seconds:.2f} s with compiling, {ratio:.3f} × lists, target 0.05"


MEASURES = {
    "fit: each update of the usual networks": usual_networks,
    "fit: each update of networks drawn from a seed": seeded_networks,
    "fit: the first 2,000 updates of 4-5-3": first_updates,
    "fit: the five patterns, 100,000 epochs": five_patterns,
}
