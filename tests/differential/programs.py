"""Writes small NumPy programs from a seed. Each line is tried on arrays before it is kept."""

import math
import random

import numpy as np

# Sizes on both sides of 256 (and of 256 + 16 for each written entry), 1,024 and 4,096.
SMALL = [(4,), (1, 3), (3, 3), (3, 4), (4, 2), (2, 3, 2), (2, 1, 4)]
EDGES = [(256,), (257,), (16, 17), (273,), (13, 3, 7), (80, 4), (107, 3), (24, 24), (6, 10, 12)]
LARGE = [(31, 33), (32, 32), (205, 5), (63, 65), (64, 64), (4097,), (17, 241), (1400, 3)]
LAYOUTS = {
    "C": lambda x: x,
    "F": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, 0)[::2],
    "reversed": lambda x: np.flip(x, -1).copy()[..., ::-1],
}

# {a} is any array, {b} and {c} broadcast to its shape, and {i} is an index for it, to which {v}
# can be written. {s} is a basic index, {k} an axis, {n} a row, {f} a few places in a row.
VIEWS = [
    *("{a}[{s}]", "{a}[{s}]", "{a}[{n}]", "{a}[{n}, ...]", "{a}", "{a}.T", "{a}.reshape(-1)"),
    *("{a}.ravel()", "{a}.T.reshape(-1)", "{a}.reshape({a}.shape[::-1])", "{a}.ravel('F')"),
    *("np.flip({a}, {k})", "np.swapaxes({a}, 0, {k})", "{a}.squeeze()", "{a}[None]", "{a}.conj()"),
    *("np.diagonal({a})", "np.broadcast_to({b}, {a}.shape)", "np.einsum('ii->i', {a})"),
    *("np.array_split({a}, 2, {k})[0]", "np.atleast_2d({a})", "{a}[np.array({n})]"),
]
VALUES = [
    *("{a}[{i}]", "{a} * {b}", "{b} - {a}", "np.sin({a})", "np.tanh({a} + {b})", "{a}.copy()"),
    *("{a}.flatten()", "np.copy({a})", "np.zeros_like({a})", "np.full_like({a}, {c}.mean())"),
    *("{a}.mean({k})", "{a}.mean({k}, keepdims=True)", "np.cumsum({a}, {k}) / {a}.shape[{k}]"),
    *("np.concatenate([{a}, {a}], {k})", "np.take({a}, [0, -1], {k})", "np.roll({a}, 1, {k})"),
    *("np.tanh({a}.T @ {a} / len({a}))", "{a}.flat[{f}]", "np.where({m}, {a}, {b})"),
    *("{a}.astype(x.dtype)", "{a} * 1"),
]
# NumPy leaves the result open if a value overlaps the entries that a mask picks, hence +{v}.
WRITES = [
    *("{a}[{i}] = +{v}", "{a}[{i}] = +{v}", "{a}[{i}] += {v}", "{a}[{i}] *= {v}", "{a} += {b}"),
    *("{a} -= 0.5", "{a} *= {b}", "{a} /= 2 + np.sin({b})", "{a}[...] = {b}", "{a}[{m}] = 0.25"),
    *("{a}[{e}] = {a}[{e}] * {c}.mean()", "{a}[{e}] += {a}[{e}]", "{a}[{n}][{n}] = {c}.mean()"),
    *("{a}.T[{n}] *= 0.5", "{a}[1:] += {a}[:-1]", "{a}[{n}], {a}[0] = {a}[0], {a}[{n}]"),
    *("for row in {a}[:3]: row /= 1 + np.sum(row * row)", "{a}.fill({c}.mean())"),
    *("for j in range(1, 3): {a}[j] = np.sin({a}[j - 1]) + {a}[j]", "{a}[{s}][..., :4].sort()"),
    *("{a}.flat[{f}] = {c}.flat[:2]", "{a}.flat[::5] += 1", "np.put({a}, {f}, {c}.mean())"),
    *("np.add.at({a}, np.s_[{i}], {v})", "np.subtract.at({a}, [0, -1, 0], {a}[{n}])"),
    *("np.multiply({a}, {b}, out={a})", "np.sin({b}, out={a})", "np.copyto({a}, {b})"),
    *("np.add({b}, {c}, out={a}, where={m})", "np.copyto({a}, {b}, where={m})"),
    *("np.fill_diagonal({a}, {c}.mean())", "np.putmask({a}, {m}, {c}.flat[:3])"),
    *(
        "{a}[::-1] = {a}",
        "{a}[{n}] = {a}[0, ...]",
        "{a} += {a}.T",
        "{a} @= np.tanh({b}) / len({a})",
    ),
]


class Program:
    """`f(x, y)` returns `(number, {"arrays": [...]})`, and may write to its arguments."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        shape = rng.choice(rng.choice([SMALL, EDGES, EDGES, LARGE]))
        self.shapes = shape, rng.choice([shape, shape[1:] or (1,), (*shape[:-1], 1)])
        self.layouts = rng.choices(list(LAYOUTS), [3, 3, 1, 1], k=2)
        self.dtype = rng.choice([np.float64, np.float32])
        self.constants, self.lines = [], ["signs = x > 0"]
        self.names = ["x", "y"]
        self.scope = {"np": np, **dict(zip("xy", self.arguments(), strict=True))}
        exec(self.lines[0], self.scope)
        for _ in range(rng.randint(4, 14)):
            forms = rng.choice([VIEWS, VALUES, WRITES, WRITES])
            while not self.add(rng.choice(forms), is_write=forms is WRITES):
                forms = rng.choice([forms, VALUES])
        terms = [f"np.mean(np.sin({a}) * {self.weights(a)})" for a in self.names]
        returned = ", ".join(rng.choices(self.names, k=3))
        self.lines.append(f"return {' + '.join(terms)}, {{'arrays': [{returned}]}}")
        self.source = "\n".join([*self.constants, "def f(x, y):\n    " + "\n    ".join(self.lines)])

    def __str__(self):
        return f"# x, y: {self.shapes}, {self.layouts}, {self.dtype.__name__}\n{self.source}"

    def function(self):
        exec(self.source, scope := {"np": np, "__name__": "program"})
        return scope["f"]

    def arguments(self, seed=0, dtype=None, shift=0.0):
        """Return new arrays, moved by `shift` along `direction()`. No entry is near 0."""
        rng, arrays = np.random.default_rng(seed), []
        for shape, layout, v in zip(self.shapes, self.layouts, self.direction(), strict=True):
            x = (rng.uniform(0.1, 1, shape) * rng.choice([-1, 1], shape)).astype(self.dtype)
            arrays.append(LAYOUTS[layout]((x + shift * v).astype(dtype or self.dtype)))
        return arrays

    def direction(self):
        return [np.random.default_rng(99).uniform(-1, 1, shape) for shape in self.shapes]

    def add(self, form, is_write):
        name = f"v{len(self.names)}"
        array = self.random.choice(self.names + self.names[-2:])
        if np.size(self.scope[array]) < 2:
            array = "x"
        if is_write and not self.scope[array].flags.writeable:  # `np.add.at` would not mind
            return False
        before = len(self.constants)
        try:
            line = form.format_map(_Fields(self, array))
            line = line if is_write else f"{name} = {line}"
            exec(line, self.scope)
            is_fit = is_write or 0 < np.size(self.scope[name]) < 20_000
        except (IndexError, ValueError, TypeError):
            is_fit = False
        if not is_fit:
            del self.constants[before:]
            return False
        self.lines.append(line)
        self.names += [] if is_write else [name]
        return True

    def constant(self, expression):
        self.constants.append(line := f"C{len(self.constants)} = {expression}")
        exec(line, self.scope)
        return line.split()[0]

    def weights(self, name):
        shape = np.shape(self.scope[name])
        return self.constant(f"np.cos(np.arange({math.prod(shape)}, dtype='f')).reshape({shape})")

    def mask(self, shape):
        period = self.random.randint(2, 4)
        return self.constant(f"np.arange({math.prod(shape)}).reshape({shape}) % {period} == 0")

    def fitting(self, shape):
        """Return an expression that broadcasts to `shape`."""
        names = [a for a in self.names if _fits(np.shape(self.scope[a]), shape)]
        if names and self.random.random() < 0.7:
            return self.random.choice(names)
        name = self.random.choice(self.names)
        return f"np.resize({name}, {shape[self.random.randint(0, len(shape)) :]})"

    def basic(self, n):
        start = self.random.randrange(n)
        parts = ":", "::-1", "::2", "1:", f"{start}:{start + 2}", f"{start}", f"{start - n}"
        return self.random.choice(parts)

    def fancy(self, n):
        places = [self.random.randrange(-n, n) for _ in range(2)]
        return str([*places, self.random.choice([places[0], 0])])

    def index(self, shape):
        depth = self.random.randint(1, len(shape))
        if self.random.random() < 0.15:
            return self.mask(shape[:depth])
        return ", ".join(self.random.choice([self.basic, self.fancy])(n) for n in shape[:depth])


def _fits(part, shape):
    pairs = zip(part[::-1], shape[::-1], strict=False)
    return len(part) <= len(shape) and all(n in (1, m) for n, m in pairs)


class _Fields(dict):
    def __init__(self, program, array):
        super().__init__(a=array)
        self.program = program

    def __missing__(self, key):
        p, a = self.program, self["a"]
        shape, rng = p.scope[a].shape, p.random
        value = {
            "b": lambda: p.fitting(shape),
            "c": lambda: p.fitting(shape),
            "i": lambda: p.index(shape),
            "v": lambda: p.fitting(np.shape(eval(f"{a}[{self['i']}]", p.scope))),
            "s": lambda: ", ".join(map(p.basic, shape[: rng.randint(1, len(shape))])),
            "e": lambda: ", ".join(str(rng.randrange(n)) for n in shape),
            "k": lambda: rng.randrange(-len(shape), len(shape)),
            "n": lambda: rng.randrange(min(shape)),
            "f": lambda: p.fancy(math.prod(shape)),
            "m": lambda: rng.choice([p.mask(shape), *["signs"] * (shape == p.shapes[0])]),
        }[key]()
        return self.setdefault(key, value) if key == "i" else value
