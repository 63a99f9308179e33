"""Run the benchmarks: `python -m benchmarks [WORD ...]` runs those whose title has a WORD."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import compiled, fitting, layers, scaling, tables, training
from benchmarks.harness import compare

PEERS = "numpy", "llvmlite", "torch", "jax", "micrograd", "scikit-learn"
CASES = [*training.CASES, *layers.CASES, *compiled.CASES]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()

    def wanted(title: str) -> bool:
        return not options.words or any(word in title for word in options.words)

    versions = ", ".join(f"{name} {version(name)}" for name in PEERS)
    print(f"Python {platform.python_version()}, {versions}, {os.cpu_count()} cores\n")
    for case in CASES:
        if wanted(case.title):
            compare(case, options.rounds)
    for title, measure in (
        scaling.MEASURES | layers.MEASURES | compiled.MEASURES | fitting.MEASURES | tables.MEASURES
    ).items():
        if wanted(title):
            print(f"{title}\n  {measure()}\n")


if __name__ == "__main__":
    main()
