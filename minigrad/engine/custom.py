"""A user's own op. Nothing that its functions return is trusted, or kept without a copy."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from minigrad.core.arrays import plain, unnest
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed, Primitive, Rule
from minigrad.engine.saved import outer_state, recall, refuse_if_saved
from minigrad.engine.tensor import Tensor, is_tracked
from minigrad.engine.values import enter, seal
from minigrad.rules.methods import Methods

_USE = "this use"  # a keyword that the user's functions never see


class Foreign(Primitive):
    """Runs the user's code, so each of its calls counts, and values may decide its shape."""

    has_effects = True


class Custom(Foreign):
    def __init__(
        self,
        forward: Callable[..., Any],
        rules: Sequence[Rule | None],
        name: str,
        entrywise: bool,
        allow_complex: bool = False,
    ) -> None:
        self.parts, self.allows_complex = (forward, rules, name, entrywise), allow_complex
        super().__init__(
            partial(self._forward, forward),
            *(self._rule(i, rule, name) for i, rule in enumerate(rules)),
            kind=Kind.MAP if entrywise else Kind.OPAQUE,
            name=name,
        )

    def on_tensors(self, rule: Rule) -> Rule:
        """Return what to call for this rule when its result will be differentiated."""
        return rule

    def _rule(self, i: int, rule: Rule | None, name: str) -> Rule:
        on_arrays = Foreign(partial(self._share, i, rule), name=f"{name}_rule")

        def share(g: Any, out: Any, /, *args: Any, **params: Any) -> Any:
            is_lifted = isinstance(g, Boxed) or isinstance(out, Boxed)
            return (on_arrays.forward if is_lifted else on_arrays)(g, out, *args, **params)

        return share

    def __call__(self, /, *args: Any, **params: Any) -> Any:
        for key, x in params.items():
            if any(map(is_tracked, unnest([x]))):
                raise TypeError(f"{self.name}: {key}= gets no gradient; pass it by position")
        params = {key: _frozen(x) for key, x in params.items()}
        return super().__call__(*args, **params | {_USE: SimpleNamespace(state=None)})

    def _forward(self, forward: Callable[..., Any], /, *args: Any, **params: Any) -> Any:
        use = params.pop(_USE)
        out = forward(*args, **params)
        if isinstance(out, tuple) or is_tracked(out):
            raise TypeError("its forward must compute one plain array from its arguments alone")
        use.state = outer_state([*self.parts[1], *params.values()])
        out = np.array(enter(out, may_be_complex=True))[()]
        if not self.allows_complex and any(map(np.iscomplexobj, (out, *args))):
            raise TypeError(
                "a rule for real numbers need not hold for complex ones. If this one does, as a "
                "holomorphic function's will, pass allow_complex=True to mg.primitive"
            )
        return out

    def _prepare(self, rule: Rule, is_lifted: bool, out: Any, /, *args: Any, **params: Any) -> bool:
        """Let what the rule reads from outside be as this use of the op has left it."""
        forward, rules, *_ = self.parts
        if (state := params.pop(_USE).state) != outer_state([*rules, *params.values()]):
            recall(forward, out, args, params)
        if state and is_lifted:
            refuse_if_saved(forward, rule, out, args, params)
        return True

    def _share(
        self, i: int, rule: Rule | None, g: Any, out: Any, /, *args: Any, **params: Any
    ) -> Any:
        where = f"the rule of {self.name} for input {i}"
        if rule is None:
            raise TypeError(f"{where} is None, but a gradient flows there: .detach() that input")
        is_lifted = isinstance(g, Boxed) or isinstance(out, Boxed)
        try:
            prepare = Foreign(partial(self._prepare, rule, isinstance(out, Boxed)), name="prepare")
            prepare(plain(out), *plain(args), **params)
            del params[_USE]
            share: Any = (self.on_tensors(rule) if is_lifted else rule)(
                _harmless(g), out, *args, **params
            )
            if not (is_lifted and isinstance(share, Boxed)):
                share = enter(plain(share), may_be_complex=True)
            if np.iscomplexobj(share) and not self.allows_complex:
                raise TypeError("its result is complex: take the real part")
        except Exception as error:
            error.add_note(f"in {where}")
            raise
        shapes = [np.shape(arg) for arg in args]
        if share.shape != shapes[i] and not share.shape == out.shape == _broadcast(shapes):
            raise ValueError(
                f"{where} returned shape {share.shape}, but that input has {shapes[i]}"
            )
        if is_tracked(g) and not is_tracked(share) and np.any(share):
            raise TypeError(f"{where} must compute its result from g, with NumPy's functions")
        return share.astype(out.dtype) if share.dtype.kind not in "fc" else share

    def __reduce__(self) -> Any:
        forward, rules, name, entrywise = self.parts
        make = partial(primitive, name=name, entrywise=entrywise, allow_complex=self.allows_complex)
        return make, (forward, *rules)


def _harmless(g: Any) -> Any:
    """Return `g` so that a write to it cannot reach the other rules."""
    return g.copy() if isinstance(g, Methods) else seal(g.view()) if type(g) is np.ndarray else g


def _frozen(x: Any) -> Any:
    return (
        copy.deepcopy(plain(x)) if isinstance(x, Tensor | np.ndarray | list | tuple | dict) else x
    )


def _broadcast(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...] | None:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


def primitive(
    forward: Callable[..., Any],
    *rules: Rule | None,
    name: str | None = None,
    entrywise: bool = False,
    allow_complex: bool = False,
) -> Callable[..., Any]:
    """Return an op that computes `forward` on plain arrays, and differentiates by `rules`.

    Each input has a rule `(g, out, *args)`, which returns its share of the output's gradient `g`.
    `entrywise` says that an output entry depends only on the input entries in its place, as with
    a ufunc. Then an entry that is not selected later cannot turn a gradient into NaN.
    `allow_complex` says that the rules hold for complex numbers, as `g * f'(z)` does.

    >>> from minigrad import grad
    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube")
    >>> print(grad(grad(cube))(2.0))
    12.0
    """
    if not rules or not all(callable(f) for f in (forward, *filter(None, rules))):
        raise TypeError("primitive takes a function, then one rule (g, out, *args) for each input")
    name = getattr(forward, "__name__", "op").strip("<>") if name is None else name
    if not isinstance(name, str):
        raise TypeError(f"a name must be text, not {name!r}")
    entrywise = entrywise or (isinstance(forward, np.ufunc) and not forward.signature)
    return Custom(forward, rules, name, entrywise, allow_complex)
