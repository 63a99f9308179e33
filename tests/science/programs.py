"""Programs in plain NumPy and SciPy, written with no thought of derivatives.

Each public function takes its default `p`. The tests change nothing but the imports.
"""

import numpy as np
from numpy.linalg import norm, solve
from numpy.polynomial import polynomial as P
from numpy.polynomial.legendre import leggauss, legval
from scipy import linalg, sparse, special, stats
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

rng = np.random.default_rng(0)
t = np.linspace(0, 2, 9)
data = np.exp(-t) * np.cos(3 * t) + rng.normal(0, 0.05, len(t))
X = rng.normal(size=(12, 3))
labels = (X @ [1.0, -1.0, 0.5] + rng.normal(size=12) > 0).astype(int)
counts = rng.poisson(3, 12)
grid = np.linspace(0, 1, 12)


def _rk4(f, y0, times, *args):
    y = np.zeros((len(times), len(y0)))
    y[0] = y0
    for i in range(len(times) - 1):
        h = times[i + 1] - times[i]
        k1 = f(y[i], *args)
        k2 = f(y[i] + h / 2 * k1, *args)
        k3 = f(y[i] + h / 2 * k2, *args)
        k4 = f(y[i] + h * k3, *args)
        y[i + 1] = y[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


def predators(p=(1.1, 0.4, 0.1, 0.4)):
    def rates(z, a, b, c, d):
        prey, hunters = z
        return np.array([a * prey - b * prey * hunters, c * prey * hunters - d * hunters])

    return np.sum((_rk4(rates, [5.0, 2.0], t[:4], *p)[:, 0] - 5 - data[:4]) ** 2)


def epidemic(p=(0.5, 0.2)):
    beta, gamma = np.asarray(p, dtype=float)
    S, infected, R = np.empty(12), np.empty(12), np.zeros(12)
    S[0], infected[0] = 990, 10
    for day in range(1, 12):
        new = beta * S[day - 1] * infected[day - 1] / 1000
        S[day] = S[day - 1] - new
        infected[day] = infected[day - 1] + new - gamma * infected[day - 1]
        R[day] = R[day - 1] + gamma * infected[day - 1]
    cases = -np.diff(S)
    return -np.sum(counts[1:] * np.log(cases) - cases) + R[-1]


def kinetics(p=(0.7, 0.3)):
    def rates(c):
        dc = np.zeros_like(c)
        dc[0] = -p[0] * c[0]
        dc[2] = p[1] * c[1] ** 2
        dc[1] = -dc[0] - dc[2]
        return dc

    c, history = np.array([1.0, 0.0, 0.0]), []
    for _ in t:
        c += 0.25 * rates(c)
        history.append(c.copy())
    return np.mean((np.array(history)[:, 1] - data) ** 2)


def garch(p=(0.1, 0.15, 0.7)):
    omega, alpha, beta = p
    variance = np.full(len(data), np.var(data))
    for i in range(1, len(data)):
        variance[i] = omega + alpha * data[i - 1] ** 2 + beta * variance[i - 1]
    return 0.5 * np.sum(np.log(2 * np.pi * variance) + data**2 / variance)


def arma(p=(0.5, -0.2, 0.3)):
    errors = np.zeros_like(data)
    for i in range(2, len(data)):
        errors[i] = data[i] - np.dot([p[0], p[1]], data[i - 2 : i][::-1]) - p[2] * errors[i - 1]
    return errors.dot(errors)


def kalman(p=(0.3, 0.2, 0.9)):
    q, r, damping = p
    F = np.array([[1, 0.25], [0, damping]])
    Q, H = np.diag([q**2 / 3, q**2]), np.array([[1.0, 0.0]])
    x, cov, total = np.zeros(2), np.eye(2), 0
    for z in data[:5]:
        x, cov = F.dot(x), F @ cov @ F.T + Q
        S = H.dot(cov).dot(H.T) + r**2
        K = cov @ H.T @ np.linalg.inv(S)
        innovation = z - H @ x
        x += K @ innovation
        cov = (np.identity(2) - K @ H) @ cov
        total += 0.5 * (np.log(np.linalg.det(S)) + innovation @ solve(S, innovation))
    return total


def gaussian_process(p=(0.1, -0.5, -1.5)):
    height, length, noise = np.exp([p[0], p[1], p[2]])
    n = 5
    K = np.empty((n, n))
    for i in range(n):
        for j in range(i + 1):
            K[i, j] = K[j, i] = height * np.exp(-0.5 * ((t[i] - t[j]) / length) ** 2)
    K[np.diag_indices_from(K)] += noise
    L = np.linalg.cholesky(K)
    z = solve(L, data[:n])
    return z @ z / 2 + np.sum(np.log(np.diag(L)))


def gaussian_process_on_scipy(p=(1.2, 0.6, 0.2)):
    K = p[0] * np.exp(-0.5 * np.subtract.outer(t, t) ** 2 / p[1] ** 2) + p[2] * np.eye(len(t))
    factor = linalg.cho_factor(K, lower=True)
    return 0.5 * data @ linalg.cho_solve(factor, data) + np.log(np.diag(factor[0])).sum()


def truss(p=(1.0, 1.5, 0.8, 1.2)):
    nodes = np.array([[0, 0], [2, 0], [1, p[3]]])
    K, force = np.zeros((6, 6)), np.zeros(6)
    for area, (i, j) in zip(p[:3], [(0, 1), (1, 2), (0, 2)], strict=True):
        dx, dy = nodes[j] - nodes[i]
        length = norm([dx, dy])
        direction = np.array([-dx, -dy, dx, dy]) / length
        dofs = np.r_[2 * i : 2 * i + 2, 2 * j : 2 * j + 2]
        K[np.ix_(dofs, dofs)] += area / length * np.outer(direction, direction)
    force[5], free = -1, [2, 4, 5]
    u = np.zeros(6)
    u[free] = solve(K[free][:, free], force[free])
    return force @ u


def rod(p=(1.0, 0.5, 2.0)):
    n = 6
    x, (points, weights) = np.linspace(0, 1, n + 1), leggauss(2)
    K, load = np.zeros((n + 1, n + 1)), np.ones(n + 1) / n
    for e in range(n):
        h = x[e + 1] - x[e]
        stiffness = weights @ (p[0] + p[1] * (x[e] + h * (points + 1) / 2)) / (2 * h)
        K[e : e + 2, e : e + 2] += stiffness * np.array([[1, -1], [-1, 1]])
    K[0, :] = 0
    K[0, 0], load[0] = 1, 0
    load[-1] += p[2]
    return np.trapezoid(solve(K, load), x)


def heat(p=(0.3, 0.5)):
    u = np.sin(np.pi * grid)
    for _ in range(5):
        u[1:-1] += p[0] * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0], u[-1] = p[1], u[-2]
    return np.sum(u**2)


def heat_on_a_plate(p=(0.2, 80.0)):
    old = 20 * np.ones((18, 18))
    new, inner = old.copy(), np.s_[1:-1, 1:-1]
    for _ in range(3):
        old[0], old[5, 5] = p[1], 2 * p[1]
        around = old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2]
        new[inner] = old[inner] + p[0] * (around - 4 * old[inner])
        old, new = new, old
    return old.std()


def crank_nicolson(p=(0.4,)):
    n, r = len(grid), p[0]
    A = np.eye(n)
    np.fill_diagonal(A, 1 + r)
    rows = np.arange(n - 1)
    A[rows, rows + 1] = A[rows + 1, rows] = -r / 2
    u = np.copy(grid)
    for _ in range(3):
        u[:] = solve(A, (2 * np.eye(n) - A) @ u)
    return u.max()


def tridiagonal(p=(2.5, -0.8)):
    n = 6
    b, d = np.full(n, p[0]), np.array(data[:n])
    for i in range(1, n):
        w = p[1] / b[i - 1]
        b[i] -= w * p[1]
        d[i] -= w * d[i - 1]
    x = np.empty_like(d)
    x[-1] = d[-1] / b[-1]
    for i in reversed(range(n - 1)):
        x[i] = (d[i] - p[1] * x[i + 1]) / b[i]
    return norm(x)


def lennard_jones(p=(0, 0, 0.1, 1.1, 0, 0, 0.4, 1, 0, 0.5, 0.3, 1.0)):
    positions = np.asarray(p).reshape(-1, 3)
    energies = []
    for i, a in enumerate(positions):
        for b in positions[:i]:
            r = np.sqrt(np.sum((a - b) ** 2))
            energies.append(4 * (r**-12 - r**-6))
    return np.sum(energies)


def springs(p=(3.0, 0.9)):
    bonds = np.array([[0, 1], [1, 2], [2, 0], [2, 3]])
    x, v = np.array(X[:4]), np.zeros((4, 3))
    for _ in range(3):
        d = x[bonds[:, 1]] - x[bonds[:, 0]]
        r = norm(d, axis=1, keepdims=True)
        pull, force = p[0] * (r - p[1]) * d / r, np.zeros_like(x)
        np.add.at(force, bonds[:, 0], pull)
        np.subtract.at(force, bonds[:, 1], pull)
        v += 0.1 * force
        x += 0.1 * v
    return 0.5 * np.einsum("ij,ij", v, v)


def tight_binding(p=(1.0, 0.6, 0.2)):
    H = np.zeros((6, 6))
    for i in range(5):
        H[i, i + 1] = -p[i % 2]
    H += H.T
    H.flat[::7] = p[2] * np.arange(6)
    return np.linalg.eigvalsh(H)[:3].sum()


def spectrum(p=(1.0, 0.5, 0.2, 0.6, 1.4, 0.3)):
    model = np.zeros(t.shape)
    for height, centre, width in np.reshape(p, (-1, 3)):
        model += height / (1 + ((t - centre) / width) ** 2)
    rest = data - model
    baseline = np.polyval(np.polyfit(t, rest, 2), t)
    return np.sum((rest - baseline) ** 2)


def power_spectrum(p=(1.0, 4.0)):
    signal = np.zeros(16)
    signal[: len(t)] = np.exp(-p[0] * t) * np.sin(p[1] * t) * np.hanning(len(t))
    power = np.abs(np.fft.rfft(signal)) ** 2
    return np.sum(np.fft.rfftfreq(16) * power) / power.sum()


def lenses(p=(0.5, 0.3, 0.8)):
    def gap(d):
        return np.array([[1, d], [0, 1]])

    lens = np.eye(2)
    lens[1, 0] = -1 / p[0]
    system = np.linalg.multi_dot([gap(p[2]), lens, [[1, p[1]], [0, 1]]])
    rays = np.c_[grid, np.full_like(grid, p[1] / 10)]
    return np.mean((rays @ system.T)[:, 0] ** 2)


def thin_film(p=(0.11, 0.07)):
    M = np.eye(2, dtype=complex)
    for n, d in zip([1.38, 2.1], p, strict=True):
        phase = 2 * np.pi * n * d / 0.55
        c, s = np.cos(phase), np.sin(phase)
        M = M @ np.array([[c, 1j * s / n], [1j * n * s, c]])
    B, C = M @ [1, 1.52]
    return abs((B - C) / (B + C)) ** 2


def resistors(p=(1.0, 2.0, 3.0, 4.0)):
    G = np.zeros((4, 4))
    for (a, b), R in zip([(0, 1), (1, 2), (2, 3), (1, 3)], p, strict=True):
        G[a][a] += 1 / R
        G[b][b] += 1 / R
        G[a][b] -= 1 / R
        G[b][a] -= 1 / R
    return np.r_[0, solve(G[1:, 1:], [0, 0, p[0]])].mean()


def impedance(p=(1.0, 0.5, 2.0)):
    Z = np.zeros(4, dtype=complex)
    for k, omega in enumerate(np.logspace(-1, 1, 4)):
        Z[k] = p[0] + 1 / (1 / p[2] + 1j * omega * p[1])
    return np.sum(Z.real**2 + np.angle(Z))


def binomial_tree(p=(100.0, 0.25, 0.03)):
    spot, sigma, rate = p
    n = 6
    up = np.exp(sigma / np.sqrt(n))
    q = (np.exp(rate / n) - 1 / up) / (up - 1 / up)
    value = np.zeros((n + 1, n + 1))
    value[n] = np.maximum([103 - spot * up ** (2 * j - n) for j in range(n + 1)], 0)
    for i in range(n - 1, -1, -1):
        value[i, : i + 1] = q * value[i + 1, 1 : i + 2] + (1 - q) * value[i + 1, : i + 1]
    return value[0, 0] * np.exp(-rate)


def black_scholes(p=(100.0, 0.25, 0.03)):
    spot, sigma, rate = p
    d1 = (np.log(spot / 95) + rate + sigma**2 / 2) / sigma
    return spot * stats.norm.cdf(d1) - 95 * np.exp(-rate) * stats.norm.cdf(d1 - sigma)


def logistic(p=(0.1, 0.5, -0.5, 0.2)):
    design = np.column_stack([np.ones(len(X)), X])
    chance = special.expit(design.dot(p))
    return -np.mean(
        [np.log(c if y else 1 - c) for c, y in zip(chance, labels.tolist(), strict=True)]
    )


def mixture(p=(0.3, -0.2, 0.6, 0.5)):
    logs = np.zeros((len(data), 2))
    for k, weight in enumerate([p[0], 1 - p[0]]):
        logs[:, k] = np.log(weight) + stats.norm.logpdf(data, p[1 + k], p[3])
    return -special.logsumexp(logs, axis=1).sum()


def hidden_markov(p=(0.8, 0.7, 2.0, 4.0)):
    moves = np.array([[p[0], 1 - p[0]], [1 - p[1], p[1]]])
    rates, alpha, scales = np.asarray([p[2], p[3]]), np.ones(2) / 2, []
    for k in counts[:5]:
        alpha = alpha.dot(moves) * np.exp(k * np.log(rates) - rates - special.gammaln(k + 1))
        scales.append(alpha.sum())
        alpha /= scales[-1]
    return -np.log(scales).sum()


def compartments(p=(0.7, 0.3, 0.2)):
    A = [[-p[0] - p[1], p[2]], [p[1], -p[2]]]
    levels = [(linalg.expm(np.array(A) * time) @ [1, 0])[0] for time in t[:3]]
    return norm(np.subtract(levels, data[:3]))


def robot_arm(p=(0.3, 0.8, -0.5)):
    pose = np.eye(3)
    for angle in p:
        joint = np.eye(3)
        joint[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        joint[:2, 2] = joint[:2, :2] @ (1, 0)
        pose = pose.dot(joint)
    return np.hypot(*(pose[:2, 2] - (1, 2)))


def soil(p=(1.5, 0.4)):
    @np.vectorize
    def retention(head):
        return 1 / (1 + (p[0] * head) ** 2) ** p[1]

    layers = np.piecewise(grid, [grid < 0.5], [lambda z: p[0] * z, p[1]])
    return np.sum(retention(grid) * layers)


def rows(p=(0.5, 1.0, 2.0)):
    distances = np.apply_along_axis(lambda row: norm(row - p), 1, X[:4])
    scaled = np.apply_along_axis(lambda column: column / column.std(), 0, X * p + X**2)
    return distances.max() + scaled[0].sum()


def series(p=(0.5, -1.0, 0.3)):
    fitted = P.polyfit(t, data * p[0] + np.exp(p[1] * t), 2)
    slope = P.polyval(p[2], P.polyder(fitted))
    waves = legval(t - 1, [1, p[0], p[1]]) + np.polynomial.chebyshev.chebval(t * p[2], p)
    return slope + np.sum(waves**2)


def lookup(p=(0.2, 0.9, 0.4)):
    knots = np.concatenate([[0], [p[0], p[1]], [p[2] ** 2]])
    return np.sum((np.interp(t, [0, 0.6, 1.3, 2.1], knots) - data) ** 2)


def forced(p=(0.8, 0.3)):
    """Its buffers of plain data go to SciPy, and serve as indices."""
    table, picks = np.zeros(5), np.zeros(3)
    for i in range(5):
        table[i] = i**0.5
    picks[1:] = 3, 7
    drive = CubicSpline(np.linspace(0, 2, 5), table)(t)
    free = solve_ivp(lambda s, y: np.array([y[1], -y[0]]), (0, 2), np.ones(2), t_eval=t).y[0]
    return np.sum((p[0] * drive + np.sin(p[1] * free) - data)[picks.astype(int)] ** 2)


def diffusion_on_a_sparse_grid(p=(0.2, 1.5)):
    n = len(grid)
    D = sparse.diags([np.ones(n - 1), -2 * np.ones(n), np.ones(n - 1)], [-1, 0, 1], format="csr")
    u = np.exp(-p[1] * grid**2)
    for _ in range(3):
        u = u + p[0] * (D @ u)
    return u @ u


def population(p=(1.2, 0.9, 0.5, 0.7)):
    leslie = np.zeros((3, 3))
    leslie[0, 1:] = p[:2]
    leslie[1, 0], leslie[2, 1] = p[2:]
    return np.max(np.linalg.eigvals(leslie).real)


def potential(p=(1.0, 0.3)):
    x, y = np.meshgrid(grid, grid)
    field = np.zeros_like(x)
    inside = (x - 0.5) ** 2 + (y - 0.5) ** 2 < 0.1
    field[inside] = p[0]
    field[~inside] = p[0] * np.exp(-np.hypot(x, y)[~inside] / p[1])
    ex, ey = np.gradient(field, grid[1])
    return np.mean(np.sum([ex**2, ey**2], axis=0))
