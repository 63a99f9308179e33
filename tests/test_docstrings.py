"""Runs the examples in docstrings. doctest's own search goes by `__module__`, which is public."""

import ast
import doctest
from importlib import import_module
from pathlib import Path

import pytest

import minigrad

ROOT = Path(minigrad.__file__).parent


def examples():
    for path in sorted(ROOT.rglob("*.py")):
        module = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            is_documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            if is_documented and ">>>" in (text := ast.get_docstring(node) or ""):
                name = f"{module}.{getattr(node, 'name', '')}"
                yield pytest.param(module.removesuffix(".__init__"), text, id=name)


@pytest.mark.parametrize(("module", "text"), list(examples()))
def test_example(module, text):
    names = dict(vars(import_module(module)))
    test = doctest.DocTestParser().get_doctest(text, names, module, None, None)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed
