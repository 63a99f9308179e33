"""One float32 SGD step of a CNN, an LSTM and a transformer. Both libraries run the same code."""

import timeit
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.compiled import natively
from benchmarks.harness import Case, Step


def cnn(nn: Any, rng: Any) -> tuple[Any, Any, Any]:
    model = nn.Sequential(
        *(nn.Conv2d(1, 8, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(256, 10)),
    )
    return model, model, (rng.random((64, 1, 28, 28), "f4"), rng.integers(10, size=64))


def lstm(nn: Any, rng: Any, steps: int = 50) -> tuple[Any, Any, Any]:
    model = cell, head = nn.Sequential(nn.LSTMCell(16, 64), nn.Linear(64, 10))

    def forward(x: Any) -> Any:
        state = None
        for t in range(steps):
            state = cell(x[:, t], state)
        return head(state[0])

    return model, forward, (rng.random((32, steps, 16), "f4"), rng.integers(10, size=32))


def transformer(nn: Any, rng: Any) -> tuple[Any, Any, Any]:
    model = embed, norm, attend, mix, head = nn.Sequential(
        nn.Embedding(100, 64),
        nn.LayerNorm(64),
        nn.MultiheadAttention(64, 4, batch_first=True),
        nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64)),
        nn.Linear(64, 100),
    )

    def forward(tokens: Any, future: Any) -> Any:
        x = embed(tokens)
        x = x + attend(*[norm(x)] * 3, attn_mask=future, need_weights=False)[0]
        return head(x + mix(x)).reshape(-1, 100)

    future = np.triu(np.ones((32, 32), bool), 1)
    return model, forward, (rng.integers(100, size=(32, 32)), future, rng.integers(100, size=1024))


def _step(library: str, build: Any) -> Step:
    lib, rng = import_module(library), np.random.default_rng(0)
    model, forward, data = build(lib.nn, rng)
    if library == "torch":
        tensor, loss = lib.tensor, lib.nn.functional.cross_entropy
    else:
        tensor, loss, model = np.asarray, lib.nn.cross_entropy, model.astype(np.float32)
    state = {k: rng.uniform(-0.1, 0.1, v.shape).astype("f4") for k, v in model.state_dict().items()}
    model.load_state_dict({key: tensor(value) for key, value in state.items()})
    optimizer, (*inputs, labels) = lib.optim.SGD(model.parameters(), lr=0.01), map(tensor, data)

    def step() -> Any:
        optimizer.zero_grad()
        error = loss(forward(*inputs), labels)
        error.backward()
        optimizer.step()
        return error.item()

    return step


def _case(title: str, build: Any, is_compiled: bool) -> Case:
    ours = partial(_compiled_step, build) if is_compiled else partial(_step, "minigrad", build)
    contenders: Any = {"minigrad": ours, "PyTorch": partial(_step, "torch", build)}
    return Case(
        "compiled " * is_compiled + title, contenders, "PyTorch", 0.6 if is_compiled else 1.2
    )


def _compiled_step(build: Any) -> Any:
    return natively(_step("minigrad", build))


CASES = [
    _case(title, build, is_compiled)
    for is_compiled in (False, True)
    for title, build in [
        ("step of a CNN, 64 images", cnn),
        ("step of an LSTM, 50 time steps", lstm),
        ("step of a transformer block, 32 × 32 tokens", transformer),
    ]
]


def through_time() -> str:
    def seconds(steps: int) -> float:
        from minigrad import Tensor, nn

        model, forward, (x, labels) = lstm(nn, np.random.default_rng(0), steps)
        model.astype(np.float32)
        x = Tensor(x, requires_grad=True)
        timer = timeit.Timer(lambda: nn.cross_entropy(forward(x), labels).backward(), "gc.enable()")
        return float(np.median(timer.repeat(9, 1)))

    short, long = seconds(100), seconds(1000)
    return f"{short * 1e3:.0f} ms and {long * 1e3:.0f} ms: {long / short:.1f} ×"


MEASURES = {"an LSTM through 100 and 1,000 slices of one tracked input": through_time}
