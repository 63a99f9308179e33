"""Derivatives of scientific code: eager beside `torch.func`, and compiled beside `jax.jit`.

`python -m benchmarks.science [WORD ...]` runs the cases whose title has a WORD. All is in float64.
JAX has `lax.scan` for loops over time, arrays on its device, and the quickest of its forms.
The last columns have the seconds of our first call, of JAX's, and of our longest later one, in
which `mg.compile` turns native, and then the number of that call.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import science_problems as problems
from benchmarks.harness import ALLOCATOR, PAUSE, Step
from benchmarks.science_problems import Library

GRADIENT, PRODUCT, JACOBIAN, HESSIAN = "gradient", "Hessian × vector", "Jacobian", "Hessian"
PROBLEMS: list[tuple[str, Any, tuple[int, ...], list[str]]] = [
    ("Rosenbrock, 10", problems.rosenbrock, (10,), [GRADIENT, HESSIAN]),
    ("Rosenbrock, 1000", problems.rosenbrock, (1000,), [GRADIENT, PRODUCT, HESSIAN]),
    ("Lennard-Jones, 27 atoms", problems.lennard_jones, (3,), [GRADIENT, HESSIAN]),
    ("Lennard-Jones, 216 atoms", problems.lennard_jones, (6,), [GRADIENT, PRODUCT]),
    ("Gaussian process, 20", problems.gaussian_process, (20,), [GRADIENT, HESSIAN]),
    ("Gaussian process, 200", problems.gaussian_process, (200,), [GRADIENT]),
    ("stencil, 256 × 256", problems.minimal_surface, (256,), [GRADIENT, PRODUCT]),
    ("heat equation, 200 × 50 steps", problems.heat_equation, (200, 50), [GRADIENT]),
    ("Kalman filter, 50 steps", problems.kalman_filter, (50,), [GRADIENT, HESSIAN]),
    ("RK4, 50 steps", problems.predator_and_prey, (50,), [GRADIENT, HESSIAN]),
    ("logistic, 5000 × 50", problems.logistic_regression, (5000, 50), [GRADIENT, PRODUCT, HESSIAN]),
    ("curve fit, 2000 × 4", problems.damped_wave, (2000,), [JACOBIAN]),
    ("mixture, 1000 × 5", problems.gaussian_mixture, (1000,), [GRADIENT, HESSIAN]),
    ("robot arm, 7 joints", problems.robot_arm, (7,), [JACOBIAN]),
    ("Bratu, 200", problems.bratu, (200,), [JACOBIAN]),
]  # fmt: skip
ROUND = 0.03  # seconds of work for each contender in a round
WARM_UP = 1000, 1.0  # the fewest calls and seconds, in which `mg.compile` may turn to native code


def _loop(arrays: Any, step: Any, state: Any, rows: Any, length: int) -> Any:
    outputs = []
    for k in range(length):
        state, output = step(state, None if rows is None else rows[k])
        outputs.append(output)
    return state, None if outputs[0] is None else arrays.stack(outputs)


def _direction(x: Any) -> Any:
    return np.cos(np.arange(x.size)).reshape(x.shape)


def with_minigrad(problem: Any, what: str, compiles: bool = False) -> list[Step]:
    import minigrad as mg

    f, x = problem(Library(np, np.asarray, partial(_loop, np)))
    derivative: Any = {
        GRADIENT: mg.grad(f),
        PRODUCT: mg.grad(lambda x, v: np.sum(mg.grad(f)(x) * v)),
        JACOBIAN: mg.jacobian(f),
        HESSIAN: mg.hessian(f),
    }[what]
    args = (x, _direction(x)) if what == PRODUCT else (x,)
    return [partial(mg.compile(derivative) if compiles else derivative, *args)]


def _forms(transforms: Any, f: Any, what: str) -> list[Any]:
    """Return the ways to a derivative in PyTorch or JAX, of which the quickest counts."""
    grad, modes = transforms.grad(f), (transforms.jacfwd, transforms.jacrev)
    forms: dict[str, list[Any]] = {
        GRADIENT: [grad],
        PRODUCT: [
            lambda x, v: transforms.jvp(grad, (x,), (v,))[1],
            transforms.grad(lambda x, v: (grad(x) * v).sum()),
        ],
        JACOBIAN: [mode(f) for mode in modes],
        HESSIAN: [mode(grad) for mode in modes],
    }
    return forms[what]


def with_torch(problem: Any, what: str) -> list[Step]:
    import torch

    f, x = problem(Library(torch, torch.tensor, partial(_loop, torch)))
    args = [*map(torch.tensor, (x, _direction(x)) if what == PRODUCT else (x,))]
    return [partial(form, *args) for form in _forms(torch.func, f, what)]


def with_jax(problem: Any, what: str) -> list[Step]:
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # which makes short calls quicker
    jitted: list[Any] = []
    for unroll in 1, 2:  # more was no quicker, and takes long to compile
        scan = partial(jax.lax.scan, unroll=unroll)
        f, x = problem(Library(jax.numpy, jax.numpy.asarray, scan))
        if unroll == 1 or "scan[" in str(jax.make_jaxpr(f)(x)):
            jitted += map(jax.jit, _forms(jax, f, what))
    args = [*map(jax.numpy.asarray, (x, _direction(x)) if what == PRODUCT else (x,))]
    return [lambda form=form: form(*args).block_until_ready() for form in jitted]  # type: ignore[misc]


def _times(step: Step, calls: int, seconds: float, clock: Callable[[], float]) -> Any:
    """Call `step` at least so often and so long, and return what each call took."""
    stamps = [clock()]
    while len(stamps) <= calls or stamps[-1] - stamps[0] < seconds:
        step()
        stamps.append(clock())
    return np.diff(stamps)


def _each(step: Step, calls: int, clock: Callable[[], float]) -> float:
    if clock is time.perf_counter:
        time.sleep(PAUSE / 4)
    start = clock()
    for _ in range(calls):
        step()
    return (clock() - start) / calls


def race(
    ours: Step, theirs: list[Step], compiles: bool, rounds: int, clock: Callable[[], float]
) -> tuple[float, float, str]:
    """Return our seconds for a call and the peer's, and a note on compiling."""
    steps = [ours, *theirs]
    firsts = [_each(step, 1, clock) for step in steps]
    later = _times(ours, *(WARM_UP if compiles else (1, 0)), clock)
    expected = np.asarray(ours())
    for step in theirs:
        np.testing.assert_allclose(expected, step(), 1e-7, 1e-10 * abs(expected).max())
    calls = [len(_times(step, 1, ROUND, clock)) for step in steps]
    times = [[*map(partial(_each, clock=clock), steps, calls)] for _ in range(rounds)]
    medians = np.median(times, axis=0)
    best = 1 + np.argmin(medians[1:])
    note = f"{firsts[0]:>9.2f}{firsts[best]:>9.2f}{later.max():>9.2f}{later.argmax() + 2:>9}"
    return medians[0], medians[best], note * compiles


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.science", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--only", choices=["eager", "compiled"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_args()
    # In one process, the idle threads of NumPy's BLAS would spin, and slow the peers' threads.
    settings = ALLOCATOR | {"OPENBLAS_NUM_THREADS": "1"}
    if not settings.items() <= os.environ.items():  # they are read at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)
    clock = time.process_time if options.cpu else time.perf_counter
    races = {"eager": (with_torch, "torch.func"), "compiled": (with_jax, "jax.jit")}
    for mode in [options.only] if options.only else races:
        (with_peer, peer), compiles = races[mode], mode == "compiled"
        heading = f"{mode + ', in µs':<50}{'minigrad':>10}{peer:>12}{'ratio':>8}"
        print(heading + "    first    JAX's   native  at call" * compiles)
        ratios = {}
        for name, function, sizes, derivatives in PROBLEMS:
            for what in derivatives:
                title = f"{name}: {what}"
                if options.words and not any(word in title for word in options.words):
                    continue
                problem = partial(lambda f, sizes, lib: f(lib, *sizes), function, sizes)
                [step] = with_minigrad(problem, what, compiles)
                ours, theirs, note = race(
                    step, with_peer(problem, what), compiles, options.rounds, clock
                )
                ratios[title] = ours / theirs
                line = f"{title:<50}{ours * 1e6:>10.1f}{theirs * 1e6:>12.1f}{ours / theirs:>8.2f}"
                print(line + note, flush=True)
        if not ratios:
            parser.error("no title has any of these words")
        worst, mean = (
            max(ratios, key=ratios.__getitem__),
            statistics.geometric_mean(ratios.values()),
        )
        print(f"geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})\n")


if __name__ == "__main__":
    main()
