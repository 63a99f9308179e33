"""Weights and optimizer state in one .npz file. docs/training.md describes the format."""

import io
import os
import tokenize
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.lib import format as npy

from minigrad.files import write_atomically
from minigrad.nn.module import Module
from minigrad.optim import Optimizer

VERSION = 1
_MOST_STATES = 16  # arrays that an optimizer may keep for one parameter
Path = str | os.PathLike[str]


def save(path: Path, model: Module, optimizer: Optimizer | None = None) -> None:
    """Write the model's weights, and the optimizer's state. If that fails, the old file stays."""
    entries: dict[str, Any] = {
        f"model/{name}": value for name, value in _checked(model).state_dict().items()
    }
    if optimizer is not None:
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


def load(path: Path, model: Module, optimizer: Optimizer | None = None) -> None:
    """Read what `save` wrote into a model of the same shape. An error changes nothing."""
    shapes = {name: p.shape for name, p in _checked(model)._weights().items()}
    with open(path, "rb") as file:
        try:
            archive = _Archive(file)
            if unexpected := [name for name in archive.under("model/") if name not in shapes]:
                raise _Misfit(f"it has the weights {unexpected[:9]}, which the model lacks")
            weights = {name: archive.read(f"model/{name}", shape) for name, shape in shapes.items()}
            if optimizer is not None:
                settings, states = _read_optimizer(archive, model, optimizer)
        except _Misfit as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except _DAMAGE as error:
            raise ValueError(
                f"cannot load {path}: it is damaged, or no checkpoint ({error})"
            ) from error
    if optimizer is not None:
        trial = object.__new__(type(optimizer))
        trial.lr = settings["lr"]  # refuses a bad rate before anything changes
    model.load_state_dict(weights)
    if optimizer is not None:
        optimizer.state = states
        for name, value in settings.items():
            setattr(optimizer, name, value)


class _Misfit(Exception):
    """The file is whole, but is not for this model, optimizer or version."""


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError),
    *(ValueError, SyntaxError, TypeError, RuntimeError),
)


class _Archive:
    """An .npz file whose arrays are checked by their headers before they are read."""

    def __init__(self, file: Any) -> None:
        self.zip = zipfile.ZipFile(file)
        self.names = {name.removesuffix(".npy") for name in self.zip.namelist()}
        if not {"format_version", "entry_count"} <= self.names:
            raise ValueError("it has no format version or entry count")
        if (version := self.read("format_version", ())) != VERSION:
            raise _Misfit(f"it has format version {version}, and this minigrad reads {VERSION}")
        if self.read("entry_count", ()) != len(self.names):
            raise ValueError("entries are missing")
        for name in self.zip.namelist():
            self.zip.open(name).close()  # compares the name with its second copy

    def under(self, folder: str) -> list[str]:
        return sorted(name.removeprefix(folder) for name in self.names if name.startswith(folder))

    def read(self, name: str, *shapes: tuple[int, ...], kinds: str = "biuf") -> Any:
        if name not in self.names:
            raise _Misfit(f"it has no {name}")
        with self.zip.open(f"{name}.npy") as entry:
            if npy.read_magic(entry) != (1, 0):
                raise ValueError(f"{name} has an unknown header")
            shape, _, dtype = npy.read_array_header_1_0(entry)
            if shape not in shapes:
                raise _Misfit(f"its {name} has shape {shape}, but must have {shapes[0]}")
            if dtype.kind not in kinds or dtype.itemsize > 1024:
                raise ValueError(f"{name} holds {dtype}")
            entry.seek(0)
            array = npy.read_array(entry, allow_pickle=False)
            if entry.read(1):  # reaching the end also checks the CRC
                raise ValueError(f"{name} is too long")
        return array[()]


def _read_optimizer(archive: _Archive, model: Module, optimizer: Optimizer) -> tuple[Any, Any]:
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
    return settings, list(states.values())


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
