"""The one mutable thing in a graph: a leaf, which holds a weight and collects its gradient."""

import weakref
from typing import Any

import numpy as np

from minigrad.core.arrays import array
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.core.shared import shared
from minigrad.engine.graph import Node, tick
from minigrad.engine.values import Value, identical, seal

# Every view of an array over a memoryview keeps that array alive, and not only its memory.
_window = Primitive(lambda x: np.asarray(x.data), kind=Kind.VIEW, name="window")


class Leaf(Node):
    """A value that the user supplied. An op saves the value it used, so it may change later.

    `stale` says that the value has changed since `grad` arrived, so the next one replaces it.
    `applied` is the count of backward passes at which an optimizer first used `grad`.
    """

    __slots__ = ("_window", "applied", "is_edited", "loan", "stale", "tracked", "trainable")

    primitive: Any = None
    parents = ()
    scheduled = ("applied",)  # tells the compiler that this number changes from step to step

    def __init__(self, value: Value, tracked: bool, name: str | None = None) -> None:
        self.value = value
        self.tracked = self.trainable = tracked  # a frozen leaf stays trainable
        self.name = name
        self.order = tick()
        self.retains = True
        self.loan = None
        self.is_edited = False  # whether the last change was a write to entries, not a new value
        self.set_grad(None)

    def assign(self, value: Value) -> None:
        """Take a new value. The gradient stays readable until the next one replaces it."""
        self.value, self.loan, self.stale = value, None, True
        self.is_edited = False

    def lend(self) -> Value:
        """Return the value as an array that the user may write to."""
        if not self.value.shape:
            return self.value
        if self.loan is None:
            self.loan, window = array(self.value), None
        else:
            window = self._window()
        if window is None:
            # Once the weak reference is dead, nobody can write, and `current` can stop watching.
            window = _window(self.loan)
            self._window: weakref.ref[np.ndarray] = weakref.ref(window)
        return window

    def current(self) -> Value:
        if (loan := self.loan) is not None:
            if self._window() is None:
                self.loan = None
            if not identical(loan, self.value):
                self.value, self.stale, self.is_edited = seal(array(loan)), True, True
        return self.value

    def set_grad(self, grad: Value | None) -> None:
        self.grad, self.grad_is_private, self.stale = grad, False, False
        self.applied: int | None = None

    def receive(self, grad: Value) -> None:
        if self.loan is not None:
            self.current()
        if grad.dtype is not self.value.dtype:  # converted since the forward pass
            grad = grad.astype(self.value.dtype)
        self.grad = grad if self.grad is None or self.stale else self.grad + grad
        self.grad_is_private, self.stale, self.applied = False, False, None

    @staticmethod
    def step_all(results: list[tuple["Leaf", Value | None]]) -> None:
        """Give leaves the results of an optimizer's step; None passes one by. Safe to repeat."""
        for leaf, value in results:
            if value is not None:
                leaf.value, leaf.loan, leaf.stale = value, None, True
            if leaf.applied is None:
                leaf.applied = shared().passes

    def has_grad_to_apply(self) -> bool:
        """Tell whether an optimizer's step should move this leaf.

        A gradient is spent once a step has applied it and a later backward pass has missed this
        leaf. Otherwise a forgotten `zero_grad` would go on moving the weights of an unused branch.
        """
        is_spent = self.applied is not None and self.applied != shared().passes
        return self.tracked and self.grad is not None and not is_spent

    def __setstate__(self, state: Any) -> None:
        """Only 0.1.0's optimizers held leaves of their own, and those are dropped."""
