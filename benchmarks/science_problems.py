"""A dozen functions from the sciences, each written once for NumPy, PyTorch and JAX.

A problem takes a `Library`, and returns a function and the point at which to differentiate it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

Problem = tuple[Callable[[Any], Any], Any]


class Library(NamedTuple):
    np: Any
    array: Callable[[Any], Any]  # takes NumPy's data
    scan: Callable[..., Any]  # a loop over time, as `jax.lax.scan`


def _normal(*shape: int) -> Any:
    return numpy.random.default_rng(shape).normal(size=shape)


def rosenbrock(lib: Library, size: int) -> Problem:
    def f(x: Any) -> Any:
        return lib.np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return f, numpy.linspace(0.5, 1.5, size)


def lennard_jones(lib: Library, side: int) -> Problem:
    lattice = 1.2 * numpy.indices((side,) * 3).reshape(3, -1).T
    i, j = map(lib.array, numpy.triu_indices(len(lattice), 1))

    def energy(x: Any) -> Any:
        r2 = lib.np.sum((x[i] - x[j]) ** 2, axis=1)
        return 4 * lib.np.sum(r2**-6 - r2**-3)

    return energy, lattice + 0.05 * _normal(*lattice.shape)


def gaussian_process(lib: Library, size: int) -> Problem:
    np, times = lib.np, numpy.linspace(0, 10, size)
    t, y, eye = map(lib.array, (times, numpy.sin(times) + 0.1 * _normal(size), numpy.eye(size)))

    def negative_log_likelihood(p: Any) -> Any:
        scale, length, noise = np.exp(p)
        K = scale * np.exp(-0.5 * (t[:, None] - t) ** 2 / length**2) + noise * eye
        L = np.linalg.cholesky(K)
        return 0.5 * y @ np.linalg.solve(K, y) + np.sum(np.log(np.diag(L)))

    return negative_log_likelihood, numpy.array([0.1, 0.2, -2.0])


def minimal_surface(lib: Library, side: int) -> Problem:
    def area(u: Any) -> Any:
        across, down = u[1:-1, 2:] - u[1:-1, :-2], u[2:, 1:-1] - u[:-2, 1:-1]
        return lib.np.sum(lib.np.sqrt(1 + across**2 + down**2))

    return area, _normal(side, side)


def heat_equation(lib: Library, size: int, steps: int) -> Problem:
    np, angles = lib.np, numpy.linspace(0, 2 * numpy.pi, size)
    start, seen = lib.array(numpy.sin(angles)), lib.array(0.9 * numpy.sin(angles))

    def misfit(conductivity: Any) -> Any:
        def step(u: Any, _: Any) -> Any:
            return u + 0.2 * conductivity * (np.roll(u, 1) - 2 * u + np.roll(u, -1)), None

        return np.sum((lib.scan(step, start, None, steps)[0] - seen) ** 2)

    return misfit, 1 + 0.1 * _normal(size)


def kalman_filter(lib: Library, steps: int) -> Problem:
    np, motion = lib.np, numpy.eye(4) + 0.1 * numpy.eye(4, k=2)
    F, H, eye4, eye2 = map(lib.array, (motion, numpy.eye(2, 4), numpy.eye(4), numpy.eye(2)))
    start, track = lib.array(numpy.zeros(4)), lib.array(0.3 * _normal(steps, 2).cumsum(0))

    def negative_log_likelihood(p: Any) -> Any:
        Q, R = np.exp(p[0]) * eye4, np.exp(p[1]) * eye2

        def step(state: Any, y: Any) -> Any:
            x, P = F @ state[0], F @ state[1] @ F.T + Q
            S, miss = H @ P @ H.T + R, y - H @ x
            gain = P @ H.T @ np.linalg.inv(S)
            surprise = miss @ np.linalg.solve(S, miss) + np.linalg.slogdet(S)[1]
            return (x + gain @ miss, P - gain @ H @ P), surprise

        return 0.5 * np.sum(lib.scan(step, (start, eye4), track, steps)[1])

    return negative_log_likelihood, numpy.array([-2.0, -1.0])


def predator_and_prey(lib: Library, steps: int) -> Problem:
    np, h = lib.np, 0.1
    start, counts = lib.array(numpy.array([2.0, 1.0])), lib.array(2 + 0.3 * _normal(steps, 2))

    def misfit(p: Any) -> Any:
        def rate(z: Any) -> Any:
            prey, predators = z
            return np.stack([prey * (p[0] - p[1] * predators), predators * (p[2] * prey - p[3])])

        def step(z: Any, _: Any) -> Any:
            k1 = rate(z)
            k2 = rate(z + h / 2 * k1)
            k3 = rate(z + h / 2 * k2)
            k4 = rate(z + h * k3)
            z = z + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            return z, z

        return np.sum((lib.scan(step, start, None, steps)[1] - counts) ** 2)

    return misfit, numpy.array([1.0, 0.5, 0.4, 0.9])


def logistic_regression(lib: Library, rows: int, columns: int) -> Problem:
    np, X, y = lib.np, lib.array(_normal(rows, columns)), lib.array(1.0 * (_normal(rows) > 0))

    def loss(w: Any) -> Any:
        z = X @ w
        return np.mean(np.log1p(np.exp(z)) - y * z) + 0.01 * w @ w

    return loss, 0.1 * _normal(columns)


def damped_wave(lib: Library, size: int) -> Problem:
    np, t, y = lib.np, lib.array(numpy.linspace(0, 5, size)), lib.array(_normal(size))

    def residuals(p: Any) -> Any:
        return p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]) - y

    return residuals, numpy.array([2.0, 0.5, 3.0, 0.1])


def gaussian_mixture(lib: Library, rows: int) -> Problem:
    np, X = lib.np, lib.array(_normal(rows, 2))

    def negative_log_likelihood(p: Any) -> Any:
        means, widths, weights = p[:, :2], np.exp(p[:, 2]), np.exp(p[:, 3])
        squares = np.sum((X[:, None] - means) ** 2, axis=2) / widths**2
        densities = weights / np.sum(weights) * np.exp(-squares / 2) / widths**2
        return -np.sum(np.log(np.sum(densities, axis=1)))

    return negative_log_likelihood, 0.5 * _normal(5, 4)


def robot_arm(lib: Library, joints: int) -> Problem:
    np, lengths = lib.np, lib.array(numpy.linspace(1, 0.3, joints))

    def hand(angles: Any) -> Any:
        headings = np.cumsum(angles, axis=0)
        return np.stack([lengths @ np.cos(headings), lengths @ np.sin(headings)])

    return hand, _normal(joints)


def bratu(lib: Library, size: int) -> Problem:
    np, edge = lib.np, lib.array(numpy.zeros(1))

    def residuals(inside: Any) -> Any:
        u = np.concatenate([edge, inside, edge])
        return (u[2:] - 2 * inside + u[:-2]) * (size + 1) ** 2 + np.exp(inside)

    return residuals, 0.1 * _normal(size)
