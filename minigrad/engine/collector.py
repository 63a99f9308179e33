"""Keeps Python's cycle collector off graphs, which hold no cycles.

It would walk a growing graph again and again, and take half of the time of a large one. So a
graph raises the collector's first threshold by its own number of objects, for as long as it lives.
"""

import gc
from typing import ClassVar

NODES = 256  # for each allowance
_OBJECTS = 4 * NODES


class Allowance:
    __slots__ = ()
    state: ClassVar = {"count": 0, "set": -1, "own": 0}  # the last is the program's threshold

    def __init__(self) -> None:
        self._change(1)

    def __del__(self) -> None:
        self._change(-1)

    def _change(self, by: int) -> None:
        state, now = self.state, gc.get_threshold()[0]
        state["count"] += by
        if now != state["set"]:
            state["own"] = now
        state["set"] = state["own"] and state["own"] + _OBJECTS * state["count"]
        gc.set_threshold(state["set"])
