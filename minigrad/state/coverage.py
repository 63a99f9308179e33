"""Keeps an optimizer up with a module whose layers are replaced."""

import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

from minigrad.alerts import warn
from minigrad.core.primitive import interpreter
from minigrad.engine.graph import tick
from minigrad.engine.tensor import Tensor
from minigrad.state.contents import Contents, Holder
from minigrad.state.values import Write, write_all

# When any module last got a layer or a parameter.
CHANGES = SimpleNamespace(latest=0)


@dataclass
class _Record:
    """Of a live module or optimizer. A parameter is known by its leaf's `order`."""

    owner: weakref.ref[Any]
    paths: dict[int, str] = field(default_factory=dict)
    since: int = field(default_factory=tick)
    checked: dict[int, tuple[int, int]] = field(default_factory=dict)
    steps: int = 0
    wholes: set[int] = field(default_factory=set)  # the `since` of modules that it has held in full


_modules: dict[int, _Record] = {}
_optimizers: dict[int, _Record] = {}


def _record(records: dict[int, _Record], owner: Any) -> _Record:
    if (key := id(owner)) not in records:
        records[key] = _Record(weakref.ref(owner, lambda _: records.pop(key, None)))
    return records[key]


def note_module(module: Holder, weights: Mapping[str, Tensor]) -> None:
    """Remember the parameters of a module, from which an optimizer may be made."""
    paths = _record(_modules, trace.original(module) if (trace := interpreter()) else module).paths
    for path, p in weights.items():
        paths[p.node.order] = path


def note_optimizer(optimizer: Any) -> _Record:
    record = _record(_optimizers, optimizer)
    record.paths = {p.node.order: "" for p in optimizer.params}
    homes = list(_modules.values())
    record.wholes |= {home.since for home in homes if home.paths.keys() == record.paths.keys()}
    return record


def follow_modules(optimizer: Any, updates: int = -1) -> bool:
    """Give the optimizer the parameters that have replaced its own, and tell if there were any.

    It looks if a module has changed, or a step makes a new number of `updates`. Since a list does
    not report its changes, it also looks whenever the number of steps has doubled.
    """
    if trace := interpreter():
        optimizer = trace.original(optimizer)
    record = _optimizers.get(id(optimizer)) or note_optimizer(optimizer)
    record.steps += 1
    latest = CHANGES.latest, record.steps.bit_length()
    if record.checked.get(updates) == latest and not trace:
        return False
    heirs: dict[int, Tensor] = {}
    for home, module in _homes(record.paths):
        heirs |= _heirs(record, home, module)
    if trace and heirs:
        trace.give_up("a layer has been replaced")
    if heirs:
        _adopt(optimizer, heirs)
    elif not trace:
        record.checked[updates] = latest
    return bool(heirs)


def _homes(orders: Mapping[int, Any]) -> Iterator[tuple[_Record, Holder]]:
    """Yield the live modules that have had any of these parameters."""
    for home in list(_modules.values()):
        if not orders.keys().isdisjoint(home.paths) and (module := home.owner()) is not None:
            yield home, module


def _adopt(optimizer: Any, heirs: dict[int, Tensor]) -> None:
    """Give the optimizer these heirs. An old parameter stays if another of its models has it."""
    gone, staying = set(heirs), {p.node.order for p in optimizer.params} - heirs.keys()
    for _, module in _homes(heirs):
        held = {p.node.order for p in Contents(module).weights().values()}
        gone -= held if held & staying else set()
    old = dict(zip(optimizer.params, optimizer.state, strict=True))
    states: dict[Tensor, Any] = {}
    writes: list[Write] = []
    for group in optimizer.param_groups:
        start = len(states)
        for p in group.params:
            if p.node.order not in gone:
                states[p] = old[p]
            if p.node.order in heirs:
                states[heirs[p.node.order]] = {}
        writes.append(partial(setattr, group, "params", tuple(states)[start:]))
    new = {"params": tuple(states), "state": list(states.values())}
    write_all([*writes, partial(vars(optimizer).update, new), partial(note_optimizer, optimizer)])


def _heirs(record: _Record, home: _Record, module: Holder) -> dict[int, Tensor]:
    """Return, for each parameter that has left the module, the one that is now at its path."""
    weights = Contents(module).weights()
    note_module(module, weights)
    present = {p.node.order for p in weights.values()}
    lost = {path: n for n, path in home.paths.items() if n in record.paths and n not in present}
    others = [x for x in list(_optimizers.values()) if not present.isdisjoint(x.paths)]
    held = {n for other in others for n in other.paths}
    # An earlier optimizer may have done its work, as in pretraining, or may still be at it.
    held_since = {n for other in others if other.since >= record.since for n in other.paths}
    heirs = {lost[k]: p for k, p in weights.items() if k in lost and p.node.order not in held}
    for orders in held, held_since:
        orders.update(p.node.order for p in heirs.values())
    strays = [
        path
        for path, p in weights.items()
        if p.requires_grad and _as_seen(p.node).has_grad_to_apply()
        if (n := p.node.order) not in held or (path in lost and n not in held_since)
        if n > record.since
        or home.since in record.wholes
        or any(_are_kin(path, other) for other in lost)
    ]
    if strays:
        warn(
            f"the model got {strays[:9]} after the optimizer was made, so they are not trained. "
            "Make a new optimizer, or freeze them with requires_grad_(False)"
        )
    return heirs


def _as_seen(leaf: Any) -> Any:
    """A step that is being traced has given its gradients to the leaves' twins."""
    return trace.twin(leaf) if (trace := interpreter()) else leaf


def _are_kin(path: str, other: str) -> bool:
    """Tell whether `path` lies within the layer that held `other`."""
    return "." in other and path.startswith(other.rpartition(".")[0] + ".")
