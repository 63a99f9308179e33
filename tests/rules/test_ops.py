import importlib
import pkgutil

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import minigrad.rules
from minigrad.core.primitive import NUMPY, Primitive
from minigrad.engine.walks import history
from minigrad.rules import activations, arithmetic, indexing, products, reductions
from tests import checks
from tests.op_table import FIXED, OPS


@pytest.mark.parametrize("name", OPS)
def test_op(name):
    @given(OPS[name])
    @settings(max_examples=settings().max_examples // (8 if name in FIXED else 1))
    def passes(case):
        for check in checks.CHECKS:
            check(*case)

    passes()


@pytest.mark.parametrize("name", OPS)
def test_aliasing(name):
    @given(OPS[name])
    @settings(
        max_examples=1 if name in FIXED else settings().max_examples // 2, phases=[Phase.generate]
    )
    def passes(case):
        checks.check_aliasing(*case)

    passes()


@pytest.mark.parametrize("name", OPS)
def test_batched(name):
    @given(OPS[name])
    @settings(
        max_examples=1 if name in FIXED else settings().max_examples // 4, phases=[Phase.generate]
    )
    def passes(case):
        with checks.without_falling_back(unless="would lie in memory"):
            checks.check_batched(*case)

    passes()


def test_every_primitive_and_numpy_function_has_a_row(monkeypatch):
    modules = pkgutil.walk_packages(minigrad.rules.__path__, "minigrad.rules.")
    declared = [x for m in modules for x in vars(importlib.import_module(m.name)).values()]
    ops = [x for x in (*declared, *NUMPY.values()) if isinstance(x, Primitive)]
    untested = {op for op in ops if op.rules or op.each} | set(NUMPY)

    for function, implementation in NUMPY.items():

        def spy(*args, _pair=(function, implementation), **kwargs):
            untested.discard(_pair[0])
            return _pair[1](*args, **kwargs)

        monkeypatch.setitem(NUMPY, function, spy)

    for strategy in OPS.values():

        @given(strategy)
        @settings(max_examples=15, derandomize=True)
        def run(case):
            f, _, args = case
            nodes = history(f(*checks.leaves(args)).node)
            untested.difference_update(node.primitive for node in nodes if node.parents)

        run()
    assert not untested


WRONG_RULES = {
    "slope of the input": ("sigmoid", activations.sigmoid, lambda g, out, x: g * x * (1 - x)),
    "off by 1e-5": ("sigmoid", activations.sigmoid, lambda g, y, x: g * y * (1 - y) * 1.00001),
    "sign": ("negative", arithmetic.negative, lambda g, out, x: g),
    "g forgotten": ("negative", arithmetic.negative, lambda g, out, x: -np.ones_like(x)),
    "diagonal only": ("softmax", activations.softmax_op, lambda g, y, x, axis: g * y * (1 - y)),
    "mean as sum": ("mean", reductions.averaged, reductions.summed.rules[0]),
    "leaves the graph": ("sigmoid", activations.sigmoid, lambda g, y, x: g * np.array(y) * (1 - y)),
}


def assert_caught(name, errors=(AssertionError,)):
    @given(OPS[name])
    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    def passes(case):
        for check in checks.CHECKS:
            check(*case)

    with pytest.raises(errors):
        passes()


@pytest.mark.parametrize("fault", WRONG_RULES)
def test_the_checks_catch_a_wrong_rule(fault, monkeypatch):
    name, primitive, rule = WRONG_RULES[fault]
    monkeypatch.setattr(primitive, "rules", (rule,))
    assert_caught(name, TypeError if fault == "leaves the graph" else AssertionError)


def test_the_checks_catch_swapped_rules(monkeypatch):
    monkeypatch.setattr(arithmetic.multiply, "rules", arithmetic.add.rules)
    assert_caught("multiply")
    right, _ = products.matmul.rules
    monkeypatch.setattr(products.matmul, "rules", (right, lambda g, out, a, b: b * 0))
    assert_caught("matmul")


def test_the_checks_catch_a_repeated_index_counted_once(monkeypatch):
    def overwrite(*pieces, places, shape):
        out = np.zeros(shape, pieces[0].dtype)
        for piece, place in zip(pieces, places, strict=True):
            out[place] += piece
        return out

    monkeypatch.setattr(indexing.scatter_add, "forward", overwrite)
    assert_caught("integer_arrays")


def test_the_checks_catch_a_changed_dtype(monkeypatch):
    monkeypatch.setattr(activations.relu, "forward", lambda x: np.maximum(x, np.float64(0)))
    assert_caught("relu")
