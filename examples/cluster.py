"""The best shape for 13 atoms: SciPy hops between minima, driven by a compiled gradient."""

import time

import numpy as np
from scipy.optimize import basinhopping

import minigrad as mg

ATOMS = 13
first, second = np.triu_indices(ATOMS, 1)  # each pair once


def energy(x):
    """Return the Lennard-Jones energy of atoms at these coordinates."""
    positions = x.reshape(ATOMS, 3)
    attraction = np.sum((positions[first] - positions[second]) ** 2, axis=1) ** -3
    return 4 * np.sum(attraction**2 - attraction)


eager = mg.value_and_grad(energy)
compiled = mg.compile(eager)

start = 1.1 * np.indices((2, 2, 4)).reshape(3, -1).T[:ATOMS].ravel()  # part of a cubic lattice
local = {"method": "L-BFGS-B", "jac": True}
best = basinhopping(compiled, start, niter=60, minimizer_kwargs=local, rng=0)
print(f"energy {best.fun:.6f} after {best.nfev:,} gradients (the icosahedron has -44.326801)")

for name, f in ("eager", eager), ("compiled", compiled):
    began = time.perf_counter()
    for _ in range(500):
        f(best.x)
    print(f"{name:8} {(time.perf_counter() - began) / 500 * 1e6:4.0f} µs a gradient")
