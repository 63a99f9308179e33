"""How time and memory grow, and what importing costs."""

import compileall
import gc
import statistics
import subprocess
import sys
import time
import tracemalloc

import minigrad as mg
from benchmarks.training import with_minigrad


def _chain(ops: int) -> float:
    start = time.perf_counter()
    y = x = mg.scalar(1.0)
    for _ in range(ops):
        y = y + x
    y.backward()
    return time.perf_counter() - start


def chain_time() -> str:
    lines = []
    for switch, label in (gc.disable, "without"), (gc.enable, "with"):
        switch()
        pairs = [(_chain(100_000), _chain(1_000_000)) for _ in range(5)]
        short, long = map(statistics.median, zip(*pairs, strict=True))
        times = f"100,000 ops in {short:.3f} s, 1,000,000 in {long:.3f} s: {long / short:.1f} ×"
        lines.append(f"{times}, {label} Python's garbage collector")
    return "\n  ".join(lines)


def chain_memory() -> str:
    tracemalloc.start()
    _chain(1_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} bytes an op at the peak of backward (target 500)"


def training_memory() -> str:
    step, held = with_minigrad((4, 5, 3), 32), []
    tracemalloc.start()
    for steps in (1_000, 19_000):
        for _ in range(steps):
            step()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return f"{held[0]:,} bytes after 1,000 steps, {held[1]:,} after 20,000"


def import_time() -> str:
    def seconds(module: str) -> float:
        code = (
            f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
        )
        return float(subprocess.check_output([sys.executable, "-c", code]))

    compileall.compile_dir(mg.__path__[0], quiet=1)  # as pip does for every package it installs
    pairs = [(seconds("minigrad"), seconds("numpy")) for _ in range(21)]
    ours, numpy = map(statistics.median, zip(*pairs, strict=True))
    return (
        f"{ours * 1e3:.0f} ms against NumPy's {numpy * 1e3:.0f}: {ours / numpy:.2f} × (target 1.5)"
    )


MEASURES = {
    "time of a scalar chain": chain_time,
    "memory of a scalar chain": chain_memory,
    "memory while training": training_memory,
    "import": import_time,
}
