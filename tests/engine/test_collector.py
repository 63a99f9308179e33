"""A graph holds off the cycle collector only while it lives."""

import gc

import pytest

import minigrad as mg
from minigrad.engine.collector import NODES


def chain(n):
    y = mg.scalar(1.0)
    for _ in range(n):
        y = y * 1.0
    return y


@pytest.fixture(autouse=True)
def _own_threshold():
    gc.collect()
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


def test_the_threshold_grows_with_a_graph_and_comes_back():
    before = gc.get_threshold()
    y = chain(20 * NODES)
    assert gc.get_threshold()[0] > before[0] + 20 * NODES
    del y
    assert gc.get_threshold() == before


def test_a_threshold_of_0_still_turns_the_collector_off():
    gc.set_threshold(0)
    y = chain(2 * NODES)
    assert gc.get_threshold()[0] == 0
    del y
    assert gc.get_threshold()[0] == 0
