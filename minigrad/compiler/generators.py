"""Notices random numbers that a step draws by itself, which a replay would repeat."""

import pickle
import random
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.errors import CompileError
from minigrad.seeding import generator


class _Watched(NamedTuple):
    rng: Any
    path: str
    state: Any


class Generators:
    """Random generators, each with its state from when it was first met."""

    def __init__(self) -> None:
        self._watched: list[_Watched] = []
        self.watch(np.random, "np.random")
        self.watch(random, "random")
        self._default = generator(None)
        self.watch(self._default, "rng=None")

    def watch(self, rng: Any, path: str) -> None:
        self._watched.append(_Watched(rng, path, _state(rng)))

    def require_unused(self) -> None:
        if generator(None) is not self._default:
            raise CompileError("the step calls mg.seed, and a replay would not: call it outside")
        for rng, path, state in self._watched:
            if pickle.dumps(_state(rng)) != pickle.dumps(state):
                raise CompileError(
                    f"the step draws random numbers from {path}, and a replay would repeat them: "
                    "draw them outside and pass them in, or use nn.Dropout"
                )

    def restore(self) -> None:
        for rng, _, state in self._watched:
            if isinstance(rng, np.random.Generator):
                rng.bit_generator.state = state
            elif hasattr(rng, "set_state"):
                rng.set_state(state)
            else:
                rng.setstate(state)


def is_generator(x: Any) -> bool:
    return isinstance(x, (np.random.Generator, np.random.RandomState, random.Random))


def _state(rng: Any) -> Any:
    if isinstance(rng, np.random.Generator):
        return rng.bit_generator.state
    return rng.get_state() if hasattr(rng, "get_state") else rng.getstate()
