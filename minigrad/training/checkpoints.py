"""A model's state, and its optimizer's, in one .npz file. docs/training.md describes the format."""

import io
import json
import math
import os
import tokenize
import zipfile
import zlib
from functools import partial
from typing import Any

import numpy as np
from numpy.lib import format as npy

from minigrad.core.arrays import plain
from minigrad.engine.nans import warn
from minigrad.files import write_atomically
from minigrad.nn.module import Module
from minigrad.optim import Optimizer
from minigrad.state.architecture import architecture, difference
from minigrad.state.contents import Contents, is_weight
from minigrad.state.coverage import follow_modules
from minigrad.state.loading import saved_buffers, with_values, writes_for
from minigrad.state.values import write_all

VERSION = 2
_MOST_STATES = 16  # arrays that an optimizer may keep for one parameter
Path = str | os.PathLike[str]


def save(path: Path, model: Module, optimizer: Optimizer | None = None) -> None:
    """Write the model's state, and the optimizer's. If that fails, the old file stays."""
    state = _checked(model).state_dict()
    entries: dict[str, Any] = {f"model/{name}": value for name, value in state.items()}

    def stored_apart(array: np.ndarray) -> dict[str, str]:
        entries[name := f"arrays/{len(entries)}"] = array
        return {"$entry": name}

    notes = {
        "architecture": list(architecture(model).items()),
        "frozen": _frozen(model),
        "values": getattr(state, "unregistered", None),
    }
    entries["notes"] = np.frombuffer(json.dumps(notes, default=stored_apart).encode(), np.uint8)
    if optimizer is not None:
        follow_modules(optimizer)
        entries["optimizer/class"] = np.array(type(optimizer).__name__)
        entries |= {f"optimizer/settings/{k}": np.array(x) for k, x in _settings(optimizer).items()}
        for name, p, state in zip(
            _paths(model, optimizer), optimizer.params, optimizer.state, strict=True
        ):
            for key, value in state.items():
                value = entries[f"optimizer/state/{name}/{key}"] = np.asarray(value)
                is_plain = value.dtype.kind in "biuf" and value.shape in ((), p.shape)
                if not is_plain or not str.isidentifier(key) or len(state) > _MOST_STATES:
                    raise ValueError(
                        f"cannot save the optimizer's {key!r}: for each parameter there may be "
                        f"up to {_MOST_STATES} named numbers or arrays of that parameter's shape"
                    )
    content = io.BytesIO()
    np.savez(content, format_version=VERSION, entry_count=len(entries) + 2, **entries)
    write_atomically(path, content.getvalue())


def load(
    path: Path, model: Module, optimizer: Optimizer | None = None, *, strict: bool = True
) -> None:
    """Read what `save` wrote into a model that is built alike. An error changes nothing.

    With `strict=False`, only the names and shapes of the weights must be alike.
    """
    _checked(model).parameters()  # a fault of the model's is not taken for one of the file's
    if optimizer is not None:
        follow_modules(optimizer)
    with open(path, "rb") as file:
        try:
            archive = _Archive(file)
            state, notes = _read_model(archive, model), archive.notes()
            if (
                strict
                and notes
                and (how := difference(dict(notes["architecture"]), architecture(model)))
            ):
                raise _Misfit(
                    f"it is of another architecture: {how}. To take its weights all the same, "
                    "pass strict=False"
                )
            if optimizer is not None:
                settings = _read_optimizer(archive, model, optimizer)
                if notes and (others := sorted({*notes["frozen"]} ^ {*_frozen(model)})):
                    warn(f"{others[:9]} are frozen in only one of this model and the saved one")
        except _Misfit as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except _DAMAGE as error:
            raise ValueError(
                f"cannot load {path}: it is damaged, or no checkpoint ({error})"
            ) from error
    writes = writes_for(model, with_values(state, notes.get("values")))
    if optimizer is not None:
        trial = object.__new__(type(optimizer))
        trial.lr = settings["lr"]  # refuses a bad rate before anything changes
        writes += [partial(setattr, optimizer, name, x) for name, x in settings.items()]
    write_all(writes)


class _Misfit(Exception):
    """The file is whole, but is not for this model, optimizer or version."""


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError),
    *(ValueError, SyntaxError, TypeError, RuntimeError, LookupError),
)


class _Archive:
    """An .npz file whose arrays are checked by their headers before they are read."""

    def __init__(self, file: Any) -> None:
        self.zip = zipfile.ZipFile(file)
        self.room = os.fstat(file.fileno()).st_size + 2**20  # bytes, for entries of any shape
        self.names = {name.removesuffix(".npy") for name in self.zip.namelist()}
        if not {"format_version", "entry_count"} <= self.names:
            raise ValueError("it has no format version or entry count")
        self.version = self.read("format_version", ())
        if self.version not in (1, VERSION):
            raise _Misfit(
                f"it has format version {self.version}, and this minigrad reads up to {VERSION}"
            )
        if self.read("entry_count", ()) != len(self.names):
            raise ValueError("entries are missing")
        for name in self.zip.namelist():
            self.zip.open(name).close()  # compares the name with its second copy

    def under(self, folder: str) -> list[str]:
        return sorted(name.removeprefix(folder) for name in self.names if name.startswith(folder))

    def notes(self) -> dict[str, Any]:
        def with_array(item: dict[str, Any]) -> Any:
            is_entry = isinstance(item.get("$entry"), str)
            return np.asarray(self.read(item["$entry"], kinds="biufcU")) if is_entry else item

        text = self.read("notes").tobytes() if self.version > 1 else "{}"
        return dict(json.loads(text, object_hook=with_array))

    def read(self, name: str, *shapes: tuple[int, ...], kinds: str = "biuf") -> Any:
        """Return an entry that has one of `shapes`. Without any, it must not outgrow the file."""
        if name not in self.names:
            raise _Misfit(f"it has no {name}")
        with self.zip.open(f"{name}.npy") as entry:
            if npy.read_magic(entry) != (1, 0):
                raise ValueError(f"{name} has an unknown header")
            shape, _, dtype = npy.read_array_header_1_0(entry)
            if not shapes:
                self.room -= math.prod(shape) * dtype.itemsize
                if self.room < 0:
                    raise ValueError(f"{name} of shape {shape} is far larger than the file")
            elif shape not in shapes:
                raise _Misfit(f"its {name} has shape {shape}, but must have {shapes[0]}")
            if dtype.kind not in kinds or (shapes and dtype.itemsize > 1024):
                raise ValueError(f"{name} holds {dtype}")
            entry.seek(0)
            array = npy.read_array(entry, allow_pickle=False)
            if entry.read(1):  # reaching the end also checks the CRC
                raise ValueError(f"{name} is too long")
        return array[()]


def _read_model(archive: _Archive, model: Module) -> dict[str, Any]:
    contents, names = Contents(model, with_values=True), archive.under("model/")
    buffers = saved_buffers(contents)
    places = {x.path: x for x in contents.places if is_weight(x.value)} | buffers
    if unexpected := [name for name in names if name not in places]:
        raise _Misfit(f"it has the weights {unexpected[:9]}, which the model lacks")
    state: dict[str, Any] = {}
    kept = []
    for name, place in places.items():
        entry, now = f"model/{name}", plain(place.value)
        if now is None:
            state |= {name: archive.read(entry)} if entry in archive.names else {}
        elif (
            entry in archive.names
            or archive.version > 1
            or (place.is_direct and name not in buffers)
        ):
            state[name] = archive.read(entry, np.shape(now))
        else:
            state[name] = now
            kept.append(name)
    if kept:
        warn(f"format version 1 did not store {kept[:9]}: they keep their values")
    return state


def _read_optimizer(archive: _Archive, model: Module, optimizer: Optimizer) -> dict[str, Any]:
    """Return the attributes to give to `optimizer`."""
    if "optimizer/class" not in archive.names:
        raise _Misfit("it was saved without an optimizer")
    if (kind := archive.read("optimizer/class", (), kinds="U")) != type(optimizer).__name__:
        raise _Misfit(f"it holds the state of {kind}, not of {type(optimizer).__name__}")
    settings, saved = {}, archive.under("optimizer/settings/")
    for name, now in _settings(optimizer).items():
        if name in saved or name == "lr":
            value = archive.read(f"optimizer/settings/{name}", np.shape(now)).tolist()
            settings[name] = tuple(value) if np.ndim(now) else value

    params = dict(zip(_paths(model, optimizer), optimizer.params, strict=True))
    states: dict[str, dict[str, Any]] = {name: {} for name in params}
    for entry in archive.under("optimizer/state/"):
        name, _, key = entry.rpartition("/")
        if name not in params or len(states[name]) == _MOST_STATES:
            raise _Misfit(f"this optimizer has no place for the state {entry}")
        value = archive.read(f"optimizer/state/{entry}", params[name].shape, ())
        states[name][key] = (
            value.astype(params[name].dtype) if value.ndim and value.dtype.kind == "f" else value
        )
    return settings | {"state": list(states.values())}


def _settings(optimizer: Optimizer) -> dict[str, Any]:
    """Return the learning rate, and each public attribute that is a number or a tuple of them."""
    return {"lr": optimizer.lr} | {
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


def _paths(model: Module, optimizer: Optimizer) -> list[str]:
    paths = {p: name for name, p in model.named_parameters()}
    if not all(p in paths for p in optimizer.params):
        raise ValueError("the optimizer trains a tensor that is no parameter of this model")
    return [paths[p] for p in optimizer.params]


def _checked(model: Any) -> Module:
    if not isinstance(model, Module):
        raise TypeError(
            f"the arguments are (path, model), and the model must be an nn.Module, not a "
            f"{type(model).__name__}. Keep a whole estimator with joblib.dump, as in scikit-learn."
        )
    return model
