"""What the user's own code mentions, read from its bytecode."""

import dis
import sys
from functools import cache, lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, NamedTuple

# The packages that define a kind of module. They are the user's own, also when installed.
PACKAGES: set[str] = set()
_READS, _ADDS = ("LOAD_ATTR", "LOAD_METHOD"), ("append", "extend")


class Mentions(NamedTuple):
    globals: tuple[str, ...]
    reads: frozenset[str]  # attributes
    writes: frozenset[str]  # attributes that are assigned, or assigned into
    floats: frozenset[float]
    operations: frozenset[str]  # such as "+", and "**2" if a whole number is on the right


@cache
def is_users(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    if package == "minigrad" or package in PACKAGES:
        return package != "minigrad"
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == "__main__" or not (package in sys.stdlib_module_names or "-packages" in file)


@lru_cache(4096)
def mentions(code: CodeType) -> Mentions:
    """Return the names in a function's code, and in the functions that it defines."""
    codes = [code]
    for outer in codes:
        codes += [x for x in outer.co_consts if isinstance(x, CodeType)]
    listing = [
        x for each in codes for x in dis.get_instructions(each) if x.opname != "EXTENDED_ARG"
    ]
    steps = [(x.opname, x.argval, x.positions and x.positions.lineno) for x in listing]
    operations = set()
    for i, (x, then) in enumerate(pairwise(listing)):
        if x.opname == "LOAD_ATTR" and then.opname in _READS and then.argval in _ADDS:
            steps[i] = "STORE_ATTR", *steps[i][1:]  # adding to a log is no use of it
        if then.opname == "BINARY_OP" and then.argrepr != "[]":
            is_whole = x.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(x.argval) is int
            operations.add(then.argrepr + str(x.argval) * is_whole)
    storing = {line for op, _, line in steps if op in ("STORE_SUBSCR", "STORE_SLICE")}
    reads = [(name, line) for op, name, line in steps if op in _READS]
    writes = [name for op, name, _ in steps if op == "STORE_ATTR"]
    return Mentions(
        tuple(dict.fromkeys(name for op, name, _ in steps if op == "LOAD_GLOBAL")),
        frozenset(name for name, _ in reads),
        frozenset(writes + [name for name, line in reads if line in storing]),
        frozenset(abs(x) for _, x, _ in steps if type(x) is float),
        frozenset(operations),
    )


class ClassCode(NamedTuple):
    used: dict[str, Any]  # the members of the class that a call may come to use
    reads: frozenset[str]  # by those
    all_reads: frozenset[str]  # by any method but __init__
    all_writes: frozenset[str]


@lru_cache(1024)
def class_code(cls: type, entries: frozenset[str]) -> ClassCode:
    """Follow the user's methods of `cls`, starting at those named in `entries`."""
    members = [
        (name, _function_of(x))
        for base in cls.__mro__
        if is_users(base.__module__)
        for name, x in vars(base).items()
        if name not in ("__init__", "__post_init__", "__dict__", "__weakref__")
    ]
    methods = [(name, mentions(x.__code__)) for name, x in members if type(x) is FunctionType]
    reads: frozenset[str] = frozenset()
    while more := {n for name, m in methods if name in entries | reads for n in m.reads} - reads:
        reads |= more
    used: dict[str, Any] = {}
    for name, x in members:
        if name in entries | reads:
            used[f"{name}{len(used)}" if name in used else name] = (
                x  # super() reaches the hidden one
            )
    ordinary = [m for name, m in methods if name in used or not name.startswith("__")]
    return ClassCode(
        used,
        reads,
        frozenset(name for m in ordinary for name in (*m.reads, *m.globals)),
        frozenset(name for m in ordinary for name in m.writes),
    )


def _function_of(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return member.fget if isinstance(member, property) else member
