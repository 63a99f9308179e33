import pytest

from minigrad.compiler.compile import Compiled


@pytest.fixture(autouse=True)
def traces(monkeypatch):
    """The traces so far. A test here that makes none has not tested the compiler, and fails."""
    runs, traced, has_traced = [], Compiled._traced, False

    def counted(*args):
        nonlocal has_traced
        has_traced = True
        runs.append(traced(*args))
        return runs[-1]

    monkeypatch.setattr(Compiled, "_traced", counted)
    yield runs
    assert has_traced
