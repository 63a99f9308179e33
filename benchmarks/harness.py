"""Times contenders side by side: each in its own process, taking turns round by round."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

Step = Callable[[], Any]

ROUND = 0.25  # seconds of work for each contender in a round
PAUSE = 0.2  # lets the last contender's BLAS threads stop spinning
CHECKED_STEPS = 3
# Otherwise glibc's luck decides whether a contender faults its memory in again at every step.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


@dataclass(frozen=True)
class Case:
    """Each contender builds a step. All steps must return the same numbers."""

    title: str
    contenders: dict[str, Callable[[], Step]]
    peer: str
    target: float


def _started(serve: Callable[..., None], build: Callable[[], Step]) -> Any:
    os.environ.update(ALLOCATOR)  # for the processes that start from here
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(build, theirs), daemon=True).start()
    theirs.close()
    return ours


def _serve(build: Callable[[], Step], pipe: Connection) -> None:
    step = build()
    pipe.send(np.array([step() for _ in range(CHECKED_STEPS)], float))
    while pipe.recv():
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < ROUND:
            step()
            calls += 1
        pipe.send(elapsed / calls)


def compare(case: Case, rounds: int) -> None:
    """Print each contender's median time, and minigrad's ratio to it within the same rounds."""
    pipes, results = {}, {}
    for name, build in case.contenders.items():
        pipes[name] = _started(_serve, build)
        results[name] = pipes[name].recv()
        np.testing.assert_allclose(results[name], results["minigrad"], 1e-4, 1e-9, err_msg=name)

    times: dict[str, list[float]] = {name: [] for name in pipes}
    for _ in range(1 + rounds):
        for name, pipe in pipes.items():
            time.sleep(PAUSE)
            pipe.send(True)
            times[name].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)

    print(case.title)
    for name, (_warm_up, *seconds) in times.items():
        line = f"  {name:<10}{statistics.median(seconds) * 1e6:>11.1f} µs"
        if name != "minigrad":
            low, ratio, high = np.percentile(
                np.divide(times["minigrad"][1:], seconds), [25, 50, 75]
            )
            line += f"   minigrad takes {ratio:.3g} × (quartiles {low:.3g} to {high:.3g})"
            if name == case.peer:
                line += f"   target {case.target}: {'met' if ratio <= case.target else 'MISSED'}"
        print(line)
    print()


def _serve_timer(build: Callable[[], Step], pipe: Connection) -> None:
    timer = build()
    pipe.send(None)
    while pipe.recv():
        pipe.send(timer())


def in_turns(timers: Sequence[Callable[[], Step]], rounds: int) -> Any:
    """Return each timer's seconds, by round. It gives them after numbers that must agree."""
    pipes = [_started(_serve_timer, build) for build in timers]
    for pipe in pipes:
        pipe.recv()
    seconds = np.empty((len(pipes), rounds))
    for k in range(rounds):
        numbers = []
        for i, pipe in enumerate(pipes):
            time.sleep(PAUSE / 4)
            pipe.send(True)
            found, seconds[i, k] = pipe.recv()
            numbers.append(found)
            np.testing.assert_allclose(found, numbers[0], 1e-3)
    for pipe in pipes:
        pipe.send(False)
    return seconds
