"""A model's state, and its optimizer's, in one .npz file. docs/training.md describes the format."""

import io
import json
import math
import os
import tokenize
import zipfile
import zlib
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from minigrad.alerts import warn
from minigrad.core.arrays import plain
from minigrad.files import write_atomically
from minigrad.nn.module import Module
from minigrad.optim import Optimizer
from minigrad.optim.lr_scheduler import LRScheduler, require_schedule_of
from minigrad.optim.settings import checked
from minigrad.state.architecture import architecture, check_architecture
from minigrad.state.contents import is_weight
from minigrad.state.coverage import follow_modules
from minigrad.state.loading import writes_for
from minigrad.state.values import Values, Write, write_all

VERSION = 3
_MOST_STATES = 16  # arrays that an optimizer may keep for one parameter
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError),
    *(ValueError, SyntaxError, TypeError, RuntimeError),
)
Path = str | os.PathLike[str]
Entries = dict[str, Any]


def save(
    path: Path,
    model: Module,
    optimizer: Optimizer | None = None,
    scheduler: LRScheduler | None = None,
) -> None:
    """Write the state of all that is given. If that fails, the old file stays."""
    values, state = _values(model), model.state_dict()
    entries: Entries = {f"model/{name}": value for name, value in state.items()}

    def stored_apart(array: np.ndarray) -> dict[str, str]:
        entries[name := f"arrays/{len(entries)}"] = array
        return {"$entry": name}

    notes = {
        "architecture": list(architecture(values).items()),
        "frozen": _frozen(model),
        "values": getattr(state, "unregistered", None),
    }
    entries["notes"] = np.frombuffer(json.dumps(notes, default=stored_apart).encode(), np.uint8)
    if optimizer is not None:
        entries |= _optimizer_entries(model, optimizer)
    if scheduler is not None:
        require_schedule_of(optimizer, scheduler)
        entries |= {f"scheduler/{name}": np.array(x) for name, x in scheduler.state_dict().items()}
    content = io.BytesIO()
    np.savez(content, format_version=VERSION, entry_count=len(entries) + 2, **entries)
    write_atomically(path, content.getvalue())


def load(
    path: Path,
    model: Module,
    optimizer: Optimizer | None = None,
    scheduler: LRScheduler | None = None,
    *,
    strict: bool = True,
) -> None:
    """Read what `save` wrote into a model that is built alike. An error changes nothing.

    With `strict=False`, only the names and shapes of the weights must be alike.
    """
    values = _values(model)
    if scheduler is not None:
        require_schedule_of(optimizer, scheduler)
    # Entries may outgrow a file that was compressed afterwards, as far as the model needs them.
    room = 8 * (1 + _MOST_STATES) * sum(np.size(plain(x.value)) for x in values.keyed.values())
    with open(path, "rb") as file:
        try:
            entries = _read(file, room + 2**20, with_optimizer=optimizer is not None)
        except _DAMAGE as error:
            raise ValueError(
                f"cannot load {path}: it is damaged, or no checkpoint ({error})"
            ) from error
    try:
        notes = _notes(entries)
        writes = writes_for(values.keyed, _model_state(entries, values))
        if strict and notes:
            check_architecture(dict(notes["architecture"]), architecture(values))
        if optimizer is not None:
            writes += _optimizer_writes(entries, model, optimizer)
            if notes and (others := sorted({*notes["frozen"]} ^ {*_frozen(model)})):
                warn(f"{others[:9]} are frozen in only one of this model and the saved one")
        if scheduler is not None:
            if not (schedule := _under(entries, "scheduler/")):
                raise ValueError("it was saved without a scheduler")
            writes += scheduler.writes_for({name: x.tolist() for name, x in schedule.items()})
        writes += values.writes(notes.get("values"))
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (LookupError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: its notes are damaged ({error!r})") from error
    write_all(writes)


def _read(file: BinaryIO, room: int, with_optimizer: bool) -> Entries:
    """Return the arrays of an .npz file, which may take `room` bytes more than the file does."""
    archive, entries = zipfile.ZipFile(file), {}
    room += os.fstat(file.fileno()).st_size
    for name in archive.namelist():
        with archive.open(name) as entry:
            if name.startswith("optimizer/") and not with_optimizer:
                continue
            if npy.read_magic(entry) != (1, 0):
                raise ValueError(f"{name} has an unknown header")
            shape, _, dtype = npy.read_array_header_1_0(entry)
            if dtype.kind not in "biufcU":
                raise ValueError(f"{name} holds {dtype}")
            if (room := room - math.prod(shape) * max(dtype.itemsize, 1)) < 0:
                raise ValueError(f"{name} of shape {shape} is far larger than the file")
            entry.seek(0)
            entries[name.removesuffix(".npy")] = npy.read_array(entry, allow_pickle=False)
            if entry.read(1):  # reaching the end also checks the CRC
                raise ValueError(f"{name} is too long")
    if _numbers(entries, "entry_count", ()) != len({*archive.namelist()}):
        raise ValueError("entries are missing")
    return entries


def _numbers(entries: Entries, name: str, *shapes: tuple[int, ...]) -> Any:
    if (x := entries.get(name)) is None:
        raise ValueError(f"it has no {name}")
    if x.dtype.kind not in "biuf" or x.shape not in shapes:
        raise ValueError(f"{name} must be numbers of shape {shapes[0]}, not {x.dtype} of {x.shape}")
    return x[()]


def _under(entries: Entries, folder: str) -> Entries:
    return {name.removeprefix(folder): x for name, x in entries.items() if name.startswith(folder)}


def _notes(entries: Entries) -> dict[str, Any]:
    def with_array(item: dict[str, Any]) -> Any:
        return entries[item["$entry"]] if isinstance(item.get("$entry"), str) else item

    if (version := _numbers(entries, "format_version", ())) not in range(1, VERSION + 1):
        raise ValueError(
            f"it has format version {version}, and this minigrad reads up to {VERSION}"
        )
    text = entries["notes"].tobytes() if version > 1 else "{}"
    return dict(json.loads(text, object_hook=with_array))


def _model_state(entries: Entries, values: Values) -> Entries:
    state = _under(entries, "model/")
    if entries["format_version"] == 1:  # which stored only the weights in modules and containers
        kept = {
            name: plain(x.value)
            for name, x in values.keyed.items()
            if name not in state and x.value is not None
            if not (x.is_direct and is_weight(x.value))
        }
        if kept:
            warn(f"format version 1 did not store {[*kept][:9]}: they keep their values")
        state |= kept
    return state


def _optimizer_entries(model: Module, optimizer: Optimizer) -> Entries:
    entries = {"optimizer/class": np.array(type(optimizer).__name__)}
    entries |= {f"optimizer/settings/{k}": np.array(x) for k, x in _settings(optimizer).items()}
    params = _trained(model, optimizer)
    for n, (group, paths) in enumerate(
        zip(optimizer.param_groups, _grouped(params, optimizer), strict=True)
    ):
        entries |= {
            f"optimizer/groups/{n}/{key}": np.array(x)
            for key, x in {**group, "params": paths}.items()
        }
    for (name, p), state in zip(params.items(), optimizer.state, strict=True):
        for key, value in state.items():
            value = entries[f"optimizer/state/{name}/{key}"] = np.asarray(value)
            is_plain = value.dtype.kind in "biuf" and value.shape in ((), p.shape)
            if not is_plain or not str.isidentifier(key) or len(state) > _MOST_STATES:
                raise ValueError(
                    f"cannot save the optimizer's {key!r}: for each parameter there may be "
                    f"up to {_MOST_STATES} named numbers or arrays of that parameter's shape"
                )
    return entries


def _optimizer_writes(entries: Entries, model: Module, optimizer: Optimizer) -> list[Write]:
    if "optimizer/class" not in entries:
        raise ValueError("it was saved without an optimizer")
    if (kind := str(entries["optimizer/class"])) != type(optimizer).__name__:
        raise ValueError(f"it holds the state of {kind:.80}, not of {type(optimizer).__name__}")
    settings: dict[str, Any] = {}
    for name, now in _settings(optimizer).items():
        if (entry := f"optimizer/settings/{name}") in entries:
            value = _numbers(entries, entry, np.shape(now)).tolist()
            settings[name] = tuple(value) if np.ndim(now) else value

    params = _trained(model, optimizer)
    states: dict[str, Entries] = {name: {} for name in params}
    for entry in _under(entries, "optimizer/state/"):
        name, _, key = entry.rpartition("/")
        if name not in params or len(states[name]) == _MOST_STATES:
            raise ValueError(f"this optimizer has no place for the state {entry}")
        x = _numbers(entries, f"optimizer/state/{entry}", params[name].shape, ())
        states[name][key] = x.astype(params[name].dtype) if x.ndim and x.dtype.kind == "f" else x
    settings["state"] = list(states.values())
    writes: list[Write] = [partial(setattr, optimizer, name, x) for name, x in settings.items()]
    return writes + _group_writes(entries, _grouped(params, optimizer), optimizer)


def _group_writes(entries: Entries, paths: list[list[str]], optimizer: Optimizer) -> list[Write]:
    saved = [
        x.tolist()
        for name, x in _under(entries, "optimizer/groups/").items()
        if name.endswith("/params")
    ]
    if (count := len(saved) or 1) != len(paths):
        raise ValueError(f"it has {count} groups of parameters, and this optimizer {len(paths)}")
    writes: list[Write] = []
    for n, group in enumerate(optimizer.param_groups):
        if count > 1 and (odd := sorted({*saved[n]} ^ {*paths[n]})):
            raise ValueError(f"{odd[:9]} are in group {n} of only one of the two optimizers")
        folder = f"optimizer/groups/{n}" if saved else "optimizer/settings"  # before version 3
        for key in group.keys() - {"params"}:
            value = _numbers(entries, f"{folder}/{key}", np.shape(group[key]))
            writes.append(partial(setattr, group, key, checked(key, value)))
    return writes


def _grouped(params: dict[str, Any], optimizer: Optimizer) -> list[list[str]]:
    paths = {p: path for path, p in params.items()}
    return [[paths[p] for p in group.params] for group in optimizer.param_groups]


def _settings(optimizer: Optimizer) -> dict[str, Any]:
    """Return each public attribute that is a number or a tuple of them."""
    return {
        name: value
        for name, value in vars(optimizer).items()
        if not name.startswith("_")
        and all(
            isinstance(x, int | float | np.number)
            for x in (value if type(value) is tuple else [value])
        )
    }


def _frozen(model: Module) -> list[str]:
    return [name for name, p in model.named_parameters() if not p.requires_grad]


def _trained(model: Module, optimizer: Optimizer) -> dict[str, Any]:
    paths = {p: name for name, p in model.named_parameters()}
    follow_modules(optimizer)
    if not all(p in paths for p in optimizer.params):
        raise ValueError("the optimizer trains a tensor that is no parameter of this model")
    return {paths[p]: p for p in optimizer.params}


def _values(model: Any) -> Values:
    if not isinstance(model, Module):
        raise TypeError(
            f"the arguments are (path, model), and the model must be an nn.Module, not a "
            f"{type(model).__name__}. Keep a whole estimator with joblib.dump, as in scikit-learn."
        )
    return Values(model)
