"""One run of a student's forward pass on tensors, with the line and the name of each value."""

import os
import re
import sys
import traceback
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from minigrad.check.stand_ins import stand_ins
from minigrad.check.subject import Subject
from minigrad.core.kinds import Kind
from minigrad.core.primitive import INTERPRETER, Params, Primitive
from minigrad.engine.graph import Node, tick
from minigrad.engine.recording import Recording
from minigrad.engine.running import Call
from minigrad.engine.tensor import Tensor
from minigrad.engine.trees import leaves
from minigrad.engine.walks import history
from minigrad.rules.arithmetic import add

MOST_OPS = 5_000
_LIBRARIES = f"{Path(__file__).parents[1]}{os.sep}", f"{np.__path__[0]}{os.sep}"
Stack = tuple[tuple[FrameType, int], ...]  # the user's calls and their lines, outermost first


class Unrecorded(ValueError):
    """The forward pass gives no graph to replay."""


class Forward:
    """Takes the compiler's place under each op for one call, so that no other call pays for it."""

    def __init__(self, subject: Subject) -> None:
        self.names = defaultdict[FrameType, dict[Node, dict[str, None]]](dict)  # in order given
        self._lists: dict[Any, Any] = {}  # those that have been read
        try:
            try:
                self.root = self._run(subject)
            except (TypeError, ValueError):  # a tensor would have become a plain number
                with stand_ins(subject.f):
                    self.root = self._run(subject)
        except Exception as error:  # with against=, the function may be any Python code
            if len(self._times) > MOST_OPS:
                raise Unrecorded(f"the function {error}") from error
            calls = traceback.extract_tb(error.__traceback__)
            own = [f" (line {x.lineno})" for x in calls if not x.filename.startswith(_LIBRARIES)]
            raise Unrecorded(
                f"the function runs only on plain numbers{''.join(own[-1:])}"
            ) from error
        if not self.root.tracked or not np.allclose(self.root.value, subject.evaluate(), 1e-6):
            raise Unrecorded("the function gives another result on tensors")
        self._lists.clear()  # their items may have been replaced
        for frame in {frame for stack in self._stacks for frame, _ in stack}:
            for name, x in frame.f_locals.items():
                self._note(frame, name, x)

    def _run(self, subject: Subject) -> Node:
        self._times, self._stacks, self._turns = [tick()], list[Stack]([()]), [list[str]()]
        self._caller, token = sys._getframe(), INTERPRETER.set(self)
        try:
            with Recording(True), Call([*subject.inputs], 0):  # in a call, .item() stays tracked
                root: Node = leaves(subject.f(*subject.arguments(on_tensors=True)))[0].node
                return root
        finally:
            INTERPRETER.reset(token)

    def __call__(self, op: Primitive, args: Sequence[Any], params: Params) -> Any:
        if len(self._times) > MOST_OPS:
            raise OverflowError(f"takes more than {MOST_OPS:,} operations")
        stack, turns, frame = [], dict[str, None](), sys._getframe(1)
        while frame.f_back and frame is not self._caller:
            if not frame.f_code.co_filename.startswith(_LIBRARIES):
                stack.append((frame, frame.f_lineno))
                for name, x in frame.f_locals.items():  # now, since a loop reuses its names
                    self._note(frame, name, x)
                    if type(x) is int:
                        turns[f"{name} is {x}"] = None
            frame = frame.f_back
        self._times.append(tick())
        self._stacks.append(tuple(stack[::-1]))
        self._turns.append([*turns])
        return op.forward(*args, **params)

    def original(self, x: Any) -> Any:
        """Unlike the compiler, this works on no twins."""
        return x

    def _note(self, frame: FrameType, name: str, x: Any) -> None:
        if isinstance(x, Tensor):
            self.names[frame].setdefault(x.node, {})[name] = None
        elif isinstance(x, list | tuple) and name.count("[") < 3 and len(x) <= MOST_OPS:
            key = frame.f_code, name, id(x), len(x)
            if key not in self._lists:
                self._lists[key] = x
                for i, item in enumerate(x):
                    self._note(frame, f"{name}[{i}]", item)

    def turns(self, node: Node) -> list[str]:
        """Return what the counters of loops stood at."""
        return self._turns[bisect(self._times, node.order) - 1]

    def stack(self, node: Node) -> Stack:
        return self._stacks[bisect(self._times, node.order) - 1]

    def home(self, node: Node) -> Stack:
        """Return the outermost call in which the node has a name, if there is one."""
        stack = self.stack(node)
        return tuple(call for call in stack if node in self.names[call[0]])[:1] or stack[-1:]

    def ops(self) -> list[Primitive]:
        return [node.primitive for node in history(self.root)]

    def named(self, name: str) -> list[Node]:
        """Return what goes by `name`: one value, a list's items, or one value for each turn."""
        nodes = history(self.root)[::-1]
        found = [x for x in nodes if x.name == name]
        is_it = re.compile(rf"{re.escape(name)}(\[.*)?").fullmatch
        calls = {frame: depth for stack in self._stacks for depth, (frame, _) in enumerate(stack)}
        for depth in sorted({*calls.values()}):  # a helper's z is not its caller's
            known = [self.names[frame] for frame in calls if calls[frame] == depth]
            own = {x for names in known for x in names if any(map(is_it, names[x]))}
            found = found or [x for x in nodes if x in own]
        drafts = {x for node in found if _completes(node) for x in node.parents}
        return [x for x in found if x not in drafts]


def _completes(node: Node) -> bool:
    """Tell whether this may be `z += b` or `z[j] = x`."""
    return bool(node.parents) and (node.primitive is add or node.primitive.kind is Kind.COPY)
