"""Makes the names in old pickles resolve, whether or not their modules still exist.

`pickle.load` imports a module and asks it for a name, and offers a library no other hook.
"""

import sys
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from minigrad.migration.unversioned import NAMES


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in NAMES.keys() & sys.modules.keys():
        _add_old_names(sys.modules[name])


def _add_old_names(module: ModuleType) -> None:
    def find(name: str) -> Any:
        if target := NAMES.get(module.__name__, {}).get(name):
            return resolve_name(target)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module).setdefault("__getattr__", find)


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not any(f"{old}.".startswith(f"{name}.") for old in NAMES):
            return None
        others = (
            x for x in sys.meta_path if type(x).__module__ != __name__ and hasattr(x, "find_spec")
        )
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, specs), ModuleSpec(name, None, is_package=name not in NAMES))
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Loads the module as usual, or leaves it empty if it is gone."""

    def __init__(self, usual: Any) -> None:
        self.usual = usual

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        if self.usual:
            module.__loader__ = module.__spec__.loader = self.usual
            self.usual.exec_module(module)
        _add_old_names(module)
