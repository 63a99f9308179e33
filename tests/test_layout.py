"""The package's floors, and what it loads."""

import ast
import graphlib
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import minigrad

ROOT = Path(minigrad.__file__).parent
FLOORS = [
    {"core", "limits", "migration", "alerts", "habits", "fonts"},
    {"pairing"},
    {"rules", "files", "seeding", "extras", "metrics"},
    {"engine", "plots"},
    {"state", "numpy"},
    {"nn", "optim", "chain", "compiler", "scipy", "worked_example"},
    {"training", "check"},
    {"live"},
    {"__init__", "estimators"},
    {"__main__"},
]
FLOOR = {part: level for level, parts in enumerate(FLOORS) for part in parts}
OPTIONAL = {"pygraphviz", "tqdm"}
# Public, in spite of the underscore.
DOCUMENTED = {"_fields", "_replace", "_make", "_asdict", "_getframe"}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text("utf-8")
    for path in ROOT.rglob("*.py")
}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(source):
    for name in imports(ast.parse(source)):
        top, *parts = name.split(".")
        if top == "minigrad":
            stems = [parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]]
            yield next(module for module in map(".".join, stems) if module in SOURCES)


def test_a_floor_imports_only_from_below():
    for module, source in SOURCES.items():
        part = module.split(".")[0]
        for other in {name.split(".")[0] for name in own_imports(source)} - {part}:
            assert FLOOR[other] < FLOOR[part], f"{module} imports {other}"


def test_no_import_cycles():
    graph = {module: set(own_imports(source)) for module, source in SOURCES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES)


def test_functions_import_only_optional_extras():
    for module, source in SOURCES.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef):
                assert {name.split(".")[0] for name in imports(node)} <= OPTIONAL, module


def test_rules_never_mention_tensor_and_nn_has_no_gradient_code():
    for module, source in SOURCES.items():
        assert not (module.startswith("rules.") and "Tensor" in source), module
        assert not (module.startswith("nn.") and "Primitive" in source), module


def test_the_engine_knows_nothing_of_tracing():
    for module, source in SOURCES.items():
        if module.startswith(("core.", "rules.", "engine.")):
            assert not re.search(r"[Tt]rac(er|ed|ing)\b|\bTrace\b", source), module
        assert "settrace" not in source, module


def test_importing_loads_numpy_alone():
    code = (
        "import sys, numpy; before = set(sys.modules); from minigrad import metrics, nn, optim;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {*loaded} - {"numpy"} == {"minigrad"}  # NumPy loads its own `fft` late


def test_networks_load_on_first_use():
    code = (
        "import sys, minigrad as mg; print('minigrad.state' in sys.modules, mg.optim.SGD.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "False",
        "SGD",
    ]


def test_every_public_name_exists():
    assert all(hasattr(minigrad, name) for name in dir(minigrad))


def is_private(name):
    return name[0] == "_" and name[1:2] not in {"", "_"} and name not in DOCUMENTED


def definitions(tree):
    """Yield the names that a module binds, and the attributes that its classes set."""
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def borrowed_names(source):
    """Return the private names that `source` imports, or uses as attributes without defining."""
    tree = ast.parse(source)
    imported = {part for name in imports(tree) for part in name.split(".")}
    attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    return set(filter(is_private, imported | (attributes - set(definitions(tree)))))


def test_borrowed_names_are_found():
    source = "from a import _b\nclass C:\n def _d(self, e): self._f = e._g = e._d(e._f, e._h)"
    assert borrowed_names(source) == {"_b", "_g", "_h"}


def test_no_module_uses_the_private_names_of_another():
    found = {module: borrowed_names(source) for module, source in SOURCES.items()}
    assert not {module: names for module, names in found.items() if names}


def test_no_class_overrides_a_private_member_of_another_module():
    homes = {  # not `__module__`, which is the public package
        getattr(import_module(f"minigrad.{module}"), node.name): module
        for module, source in SOURCES.items()
        for node in ast.parse(source).body
        if isinstance(node, ast.ClassDef)
    }
    assert not [
        f"{module}.{cls.__name__}.{name}"
        for cls, module in homes.items()
        for base in getattr(cls, "__mro__", ())
        if homes.get(base, module) != module
        for name in filter(is_private, vars(cls).keys() & vars(base).keys() - {"_abc_impl"})
    ]
