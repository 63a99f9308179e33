"""Follows the calls of a step while it is traced, to learn which names its code uses."""

import dis
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from minigrad.compiler.attributes import ANY_NAME, NEW_NAMES
from minigrad.compiler.errors import is_library
from minigrad.compiler.places import Holder
from minigrad.compiler.trace import Trace
from minigrad.compiler.tracer import Tracer
from minigrad.compiler.world import World
from minigrad.engine.leaf import Leaf
from minigrad.engine.recording import is_recording
from minigrad.engine.sweep import _propagate
from minigrad.engine.tensor import Tensor

# Library code whose objects hold what the user may change.
_READS_SETTINGS = (
    *("minigrad.nn", "minigrad.optim", "minigrad.training", "minigrad.estimators"),
    *("collections", "queue", "scipy.sparse", "scipy.interpolate"),
)
_READS_ANY_ATTRIBUTE = {"getattr", "setattr", "vars", "__dict__", "attrgetter", "asdict", "astuple"}
_READS_GRADIENTS = vars(Tensor)["grad"].fget, Leaf.has_grad_to_apply
_STEMS = {"linear": "net"} | dict.fromkeys(["sigmoid", "tanh", "relu", "softplus", "softmax"], "y")
_PHASES = {
    id(_propagate.__code__): "backward",
    id(Tensor._apply.__code__): "forward",
    id(Tensor._binary.__code__): "forward",
}


@contextmanager
def observing(world: World) -> Iterator[None]:
    """Watch each function's globals and attributes just before it first runs."""
    trace, is_users = world.trace, dict[int, bool]()
    alive: list[CodeType] = []  # so that no id is used twice

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        number = id(frame.f_code)
        if number not in is_users:
            alive.append(frame.f_code)
            is_users[number] = _meet(world, frame.f_code, frame.f_globals)
        if number in _PHASES and not trace.is_sweeping:
            trace.is_sweeping = _PHASES[number] == "backward"
            if trace.is_sweeping or is_recording():
                trace.phase = _PHASES[number]
        elif is_users[number] and not frame.f_code.co_name.startswith("<"):
            frame.f_trace_lines = False
            return _name_locals
        return None

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)


def _meet(world: World, code: CodeType, globals_: dict[str, Any]) -> bool:
    module = globals_.get("__name__") or ""
    if is_library(module):
        world.trace.has_read_gradients |= any(code is f.__code__ for f in _READS_GRADIENTS)
        if module.startswith(_READS_SETTINGS):
            world.attributes.learn(code.co_names)
        return False
    names = [code.co_name, *code.co_names]  # nobody mentions a method such as __call__
    if _READS_ANY_ATTRIBUTE.intersection(names):
        names.append(ANY_NAME)
    if ANY_NAME in names or "hasattr" in names:
        names += [NEW_NAMES, *(x for x in code.co_consts if type(x) is str and x.isidentifier())]
    world.attributes.learn(names)
    holder = Holder(globals_, world.const(globals_), module, has_items=True)
    for instruction in dis.get_instructions(code):
        if instruction.opname.endswith("_GLOBAL") or instruction.opname == "LOAD_NAME":
            world.watch(holder, instruction.argval, path=instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            nearby = f"{globals_.get('__package__')}.{instruction.argval}".rstrip(".")
            for name in instruction.argval, nearby:
                if imported := sys.modules.get(name):
                    world.visit(imported, world.const(imported), name)
    return True


def _name_locals(frame: FrameType, event: str, arg: Any) -> Any:
    """Give the values in a returning function's variables those variables' names."""
    for name, x in frame.f_locals.items() if event == "return" else ():
        if type(x) is Tensor and name in frame.f_code.co_varnames[frame.f_code.co_argcount :]:
            value = getattr(x.node, "value", None) if hasattr(type(x.node), "value") else None
            if isinstance(value, Tracer) and value._var.function:
                value._var.name = value._var.name or x.name or name
    return _name_locals


def name_nodes(trace: Trace) -> None:
    """Name the values of the graph's nodes, and their gradients, as a textbook would."""
    counts = Counter[str]()
    for node, grad, is_root in trace.named:
        if not isinstance(node.value, Tracer):
            continue
        var = node.value._var
        stem = _STEMS.get(node.primitive.name) if node.parents and node.shape else None
        if node.name and (node.parents or not var.name):
            var.name = node.name
        elif stem and not var.name:
            counts[stem] += 1
            var.name = f"{stem}{counts[stem]}"
        elif is_root and not node.shape and not var.name:
            var.name = "loss"
        if var.name and isinstance(grad, Tracer) and grad._var.function:
            grad._var.name = grad._var.name or f"d_{var.name}"
    trace.named.clear()
