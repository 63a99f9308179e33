"""Keeps an optimizer up with a module whose layers are replaced."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

from minigrad.engine.graph import tick
from minigrad.engine.nans import warn
from minigrad.engine.tensor import Tensor
from minigrad.state.contents import Contents, Holder
from minigrad.state.values import write_all
from minigrad.tracing import current_trace

# When any module last got a layer or a parameter.
CHANGES = SimpleNamespace(latest=0)


@dataclass
class _Record:
    """Of a live module or optimizer. A parameter is known by its leaf's `order`."""

    owner: weakref.ref[Any]
    paths: dict[int, str] = field(default_factory=dict)
    since: int = field(default_factory=tick)
    checked: dict[int, int] = field(default_factory=dict)


_modules: dict[int, _Record] = {}
_optimizers: dict[int, _Record] = {}


def _record(records: dict[int, _Record], owner: Any) -> _Record:
    if (key := id(owner)) not in records:
        records[key] = _Record(weakref.ref(owner, lambda _: records.pop(key, None)))
    return records[key]


def note_module(module: Holder, weights: Mapping[str, Tensor]) -> None:
    """Remember the parameters of a module, from which an optimizer may be made."""
    paths = _record(_modules, module).paths
    for path, p in weights.items():
        paths[p.node.order] = path


def note_optimizer(optimizer: Any) -> _Record:
    record = _record(_optimizers, optimizer)
    record.paths = {p.node.order: "" for p in optimizer.params}
    return record


def follow_modules(optimizer: Any) -> None:
    if heirs := replacements(optimizer, -1):
        adopt(optimizer, heirs)


def replacements(optimizer: Any, updates: int) -> dict[int, Tensor] | None:
    """Return the parameters that have taken the places of the optimizer's own.

    It looks only if a module has changed, or a step makes a new number of `updates`.
    """
    record = _optimizers.get(id(optimizer)) or note_optimizer(optimizer)
    if record.checked.get(updates) == (latest := CHANGES.latest) and not current_trace():
        return None
    heirs: dict[int, Tensor] = {}
    for home in list(_modules.values()):
        if not record.paths.keys().isdisjoint(home.paths) and (module := home.owner()) is not None:
            heirs |= _heirs(record, home, module)
    if not heirs:
        record.checked[updates] = latest
    elif trace := current_trace():
        trace.give_up("a layer has been replaced")
    return heirs


def adopt(optimizer: Any, heirs: dict[int, Tensor]) -> None:
    states: dict[Tensor, Any] = {}
    for p, state in zip(optimizer.params, optimizer.state, strict=True):
        states |= {heirs[p.node.order]: {}} if p.node.order in heirs else {p: state}
    write_all(
        [
            partial(setattr, optimizer, "params", tuple(states)),
            partial(setattr, optimizer, "state", list(states.values())),
            partial(note_optimizer, optimizer),
        ]
    )


def _heirs(record: _Record, home: _Record, module: Holder) -> dict[int, Tensor]:
    """Return, for each parameter that has left the module, the one that is now at its path."""
    weights = Contents(module).weights()
    note_module(module, weights)
    present = {p.node.order for p in weights.values()}
    lost = {path: n for n, path in home.paths.items() if n in record.paths and n not in present}
    unheld = {
        path: p
        for path, p in weights.items()
        if not any(p.node.order in other.paths for other in list(_optimizers.values()))
    }
    heirs = {lost[path]: p for path, p in unheld.items() if path in lost}
    strays = [
        path
        for path, p in unheld.items()
        if p.requires_grad and p.node.grad is not None and id(p) not in map(id, heirs.values())
        if p.node.order > record.since or any(_are_kin(path, other) for other in lost)
    ]
    if strays:
        warn(
            f"the model got {strays[:9]} after the optimizer was made, so they are not trained. "
            "Make a new optimizer, or freeze them with requires_grad_(False)"
        )
    return heirs


def _are_kin(path: str, other: str) -> bool:
    """Tell whether `path` lies within the layer that held `other`."""
    return "." in other and path.startswith(other.rpartition(".")[0] + ".")
