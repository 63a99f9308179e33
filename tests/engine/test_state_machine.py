"""Forward passes, writes, optimizer steps and backward passes in any order, against a model."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, precondition, rule

import minigrad as mg
from minigrad import nn, optim

shifts = st.sampled_from([-0.5, 0.25, 1.0])
either = st.integers(0, 1)


class Training(RuleBasedStateMachine):
    graphs = Bundle("graphs")

    def __init__(self):
        super().__init__()
        self.values = [np.array([0.5, -1.0]), np.array([2.0, 0.25])]
        self.params = [nn.Parameter(value) for value in self.values]
        self.optimizer = optim.SGD(self.params, lr=0.1)
        self.grads, self.stale, self.loans = [None, None], [False, False], [None, None]
        self.buffer, self.index = np.array([2.0, 3.0]), np.array([0, 0, 1])

    def moved(self, i, value, rebinds=True):
        self.values[i], self.stale[i] = value, True
        if rebinds:
            self.loans[i] = None

    @rule(target=graphs)
    def forward(self):
        (a, b), (p, q) = self.values, self.params
        loss = (np.sin(p * q) * self.buffer).sum() + (p + q)[self.index].sum()
        slope, reads = np.cos(a * b) * self.buffer, np.bincount(self.index, minlength=2)
        return loss, [slope * b + reads, slope * a + reads]

    @rule(graph=graphs)
    def backward(self, graph):
        loss, grads = graph
        loss.backward()
        for i, grad in enumerate(grads):
            fresh = self.grads[i] is None or self.stale[i]
            self.grads[i], self.stale[i] = grad if fresh else self.grads[i] + grad, False

    @rule()
    def step(self):
        self.optimizer.step()
        for i, grad in enumerate(self.grads):
            if grad is not None:
                self.moved(i, self.values[i] - 0.1 * grad)

    @rule()
    def zero_grad(self):
        self.optimizer.zero_grad()
        self.grads = [None, None]

    @rule(i=either, shift=shifts)
    def update_data(self, i, shift):
        self.params[i].data -= shift
        self.moved(i, self.values[i] - shift)

    @rule(i=either, shift=shifts)
    def update_under_no_grad(self, i, shift):
        with mg.no_grad():
            self.params[i] -= shift
        self.moved(i, self.values[i] - shift)

    @rule(i=either)
    def borrow_a_view(self, i):
        self.loans[i] = self.params[i].data[::-1]

    @rule(i=either, shift=shifts)
    def write_one_entry(self, i, shift):
        view = self.params[i].data[::-1] if self.loans[i] is None else self.loans[i]
        view[0] += shift
        self.moved(i, self.values[i] + [0, shift], rebinds=False)

    @rule(shift=shifts)
    def refill_the_inputs(self, shift):
        self.buffer += shift
        self.index[:] = 1 - self.index

    @precondition(lambda self: self.grads[0] is not None)
    @rule()
    def scale_a_gradient(self):
        self.params[0].grad *= 0.5
        self.grads[0] = self.grads[0] * 0.5

    @rule()
    def values_agree(self):  # not an invariant: looking at `.data` is itself an event
        for p, value in zip(self.params, self.values, strict=True):
            np.testing.assert_allclose(p.data, value, rtol=1e-9, atol=1e-12)

    @invariant()
    def gradients_agree(self):
        for p, grad in zip(self.params, self.grads, strict=True):
            assert p.grad is None if grad is None else np.allclose(p.grad, grad, 1e-9, 1e-12)

    def teardown(self):
        self.values_agree()


TestTraining = Training.TestCase
TestTraining.settings = settings(max_examples=settings().max_examples * 4, stateful_step_count=30)
