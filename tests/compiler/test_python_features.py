"""Steps that use more of Python and NumPy. Each must come to be replayed, and do the same."""

import abc
import functools
from types import MappingProxyType

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from tests.compiler.test_agreement import replayed

STEPS = [1.0, 2.0, 3.0, 4.0]


def lists_of_numbers():
    def step(x):
        parts = [x.max(), x.min(), 1.0]
        return np.sum(parts), np.dot(parts, parts), np.linalg.norm(parts), np.mean([x, x], axis=0)

    return step, None


def average_of_the_state_dict():
    net = nn.Linear(3, 1)
    sgd, means = optim.SGD(net.parameters(), 0.1), net.state_dict()

    def step(x):
        net(x).sum().backward()
        sgd.step()
        for name, value in net.state_dict().items():
            means[name] = 0.9 * means[name] + 0.1 * value
        return dict(means)

    return step, None


def function_along_an_axis():
    gain = [2.0]

    def step(x):
        columns = np.apply_along_axis(lambda row: np.outer(row, STEPS), 0, x)
        return columns, np.apply_along_axis(lambda row: row.sum() * gain[0], -1, x)

    return step, lambda: gain.__setitem__(0, 3.0)


def number_times_an_object():
    class Vector:
        def __rmul__(self, factor):
            return [2 * factor]

    vector = Vector()
    return lambda x: x.sum().item() * vector, None


def read_only_mapping():
    settings = {"gain": 2.0}
    proxy = MappingProxyType(settings)
    return lambda x: x * proxy["gain"], lambda: settings.update(gain=3.0)


def type_as_a_value():
    def step(x):
        kind = type[int].__name__
        return [*map(type, (x, x.sum()))], isinstance(int, type), type(int) is type, type, kind

    return step, None


def singleton_with_a_metaclass():
    made = []

    class Single(abc.ABCMeta):
        def __init__(cls, *args):
            super().__init__(*args)
            made.append(cls.__name__)
            cls.only = None

        def __call__(cls):
            cls.only = cls.only or super().__call__()
            return cls.only

    class Holder(metaclass=Single):
        def __init__(self):
            self.net, self.calls = nn.Linear(3, 1), 0

    def step(x):
        holder.calls += 1
        return Holder().net(x).sum().item(), Holder().calls, len(made)

    holder = Holder()
    return step, lambda: setattr(holder, "net", nn.Linear(3, 2))


def caches():
    class Table:
        gain = 1.0

        @functools.lru_cache(2, typed=True)  # noqa: B019
        def row(self, length, *, start):
            return np.arange(start, start + length) * self.gain

    def change():
        table.gain = 2.0
        Table.row.cache_clear()

    table = Table()
    return lambda x: x * table.row(x.shape[1], start=1), change


def single_dispatch():
    @functools.singledispatch
    def scaled(x):
        return 2 * x

    def change():
        scaled.register(np.ndarray, lambda x: 3 * x)

    return lambda x: scaled(x) + scaled(1), change


def out_by_position():
    def step(x):
        t = mg.Tensor(x, requires_grad=True)
        y = t * 1
        np.clip(t, 0, 1, y)
        y.sum().backward()
        np.cumsum(x, 0, None, x)
        return t.grad, y.data, x.clip(-1, 1, x), x

    return step, None


@pytest.mark.parametrize(
    "case",
    [
        *(lists_of_numbers, average_of_the_state_dict, function_along_an_axis, caches),
        *(number_times_an_object, read_only_mapping, type_as_a_value, single_dispatch),
        *(singleton_with_a_metaclass, out_by_position),
    ],
)
def test_it_is_replayed_before_and_after_a_change(case):
    def results(wrap, call):
        mg.seed(0)
        (step, change), found = case(), []
        step, rng = wrap(step), np.random.default_rng(0)
        for _ in range(2):
            found += [step(rng.integers(-9, 9, (2, 3)) / 4) for _ in range(3)]
            found.append(call(step, rng.integers(-9, 9, (2, 3)) / 4))
            if change:
                change()
        return repr(found)

    compiled = results(lambda step: mg.compile(step, strict=True), replayed)
    assert compiled == results(lambda step: step, lambda step, x: (step(x), step(x))[1])


@pytest.mark.filterwarnings("ignore:np.append converted:FutureWarning")  # NumPy 2.6 plans a change
@pytest.mark.parametrize("number", [2, 0.1, np.float64(0.1)])
@pytest.mark.parametrize("join", [lambda x, n: np.concatenate([x, n], None), np.append])
def test_a_number_is_joined_in_the_type_that_numpy_gives(join, number):
    x = np.ones(3, "f4")
    compiled = mg.compile(lambda x, n: join(x, n), strict=True)
    for found in join(mg.Tensor(x), number).data, *(compiled(x, number) for _ in range(3)):
        np.testing.assert_array_equal(found, join(x, number), strict=True)
